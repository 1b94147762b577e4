-- Sums by float8 aggregates: each cluster's weight g, and its sums of g e and g e e, where e is x less a pivot.
-- Each query's columns are those of pgfcm._sums.

-- The entries of a bᵀ that a scatter has: {a1 * b1, a2 * b1, a2 * b2} if it is full.
CREATE OR REPLACE FUNCTION pgfcm._products(a text[], b text[], scatter text) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN ARRAY(SELECT a[t] || ' * ' || b[l] FROM pgfcm._entries(cardinality(a), scatter = 'full') ORDER BY i);
END
$$;

-- The aggregates for weight, linear and quadratic. A weight g of NULL is 1.
--
--   sum(g), ARRAY[sum(g * e1), sum(g * e2)], ARRAY[sum(g * e1 * e1), sum(g * e2 * e2)]
CREATE OR REPLACE FUNCTION pgfcm._aggregates(g text, linear text[], quadratic text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN format('%s, ARRAY[%s], %s', coalesce('sum(' || g || ')', 'count(*)::float8'),
                  pgfcm._list(pgfcm._each('sum(%s)', linear)),
                  CASE WHEN quadratic IS NULL THEN 'NULL::float8[]'
                       ELSE format('ARRAY[%s]', pgfcm._list(pgfcm._each('sum(%s)', quadratic))) END);
END
$$;

-- For soft memberships in a few clusters: one set of aggregates for each cluster, side by side. Its one value is an
-- array of those.
CREATE OR REPLACE FUNCTION pgfcm._sums_side_by_side(
    rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering, extras pgfcm._extras)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    totals CONSTANT text[] := pgfcm._totals_by_cluster(rows, clustering, extras);
    e text[] := rows.x;
    squares text[] := pgfcm._products(e, e, extras.scatter);
    columns text[] := pgfcm._each('%s * row_factor AS g%s', pgfcm._weights_sql(plan, clustering, plan.negligible));
    sums text[];
BEGIN
    IF squares IS NOT NULL AND NOT plan.is_centered THEN
        columns := columns || pgfcm._each('%s AS square%s', squares);  -- all clusters share them
        squares := pgfcm._each('square%s', cardinality(squares));
    END IF;
    FOR j IN 1..pgfcm._k(clustering) LOOP
        IF plan.is_centered THEN
            e := pgfcm._numbers_sql(plan, format('clusters[%s].centroid', j), clustering.clusters[j].centroid);
            e := ARRAY(SELECT format('(%s - %s)', x, c) FROM unnest(rows.x, e) AS pair (x, c));
            squares := pgfcm._products(e, e, extras.scatter);
        END IF;
        sums[j] := format('ROW(%s, %s, %s)::pgfcm._sums', j, pgfcm._aggregates(
            'g' || j, pgfcm._each(format('g%s * %%s', j), e),
            CASE WHEN squares IS NOT NULL THEN pgfcm._each(format('g%s * %%s', j), squares) END), totals[j]);
    END LOOP;
    RETURN format('SELECT ARRAY[%s] FROM %s', pgfcm._list(sums), pgfcm._from(pgfcm._layer(rows, columns)));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._join_parts(parts float8[], d int) RETURNS float8[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (ARRAY(SELECT unnest(parts)))[:d];

-- For more features than a layer has room for aggregates: the array e is summed in parts.
CREATE OR REPLACE FUNCTION pgfcm._sums_in_parts(rows pgfcm._rows, c text, g text, totals text[], scatter text)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    part_size CONSTANT int := 200;
    d CONSTANT int := cardinality(rows.x);
    e CONSTANT text[] := pgfcm._each('part[%s]', part_size);
    ge CONSTANT text[] := pgfcm._each(concat(g || ' * ', '%s'), e);
    joined CONSTANT text := format('pgfcm._join_parts(pg_catalog.array_agg(%%s ORDER BY part_start), %s)', d);
BEGIN
    rows.sql := format('%s, generate_series(1, %s, %s) AS start', rows.sql, d, part_size);
    RETURN format(
        'SELECT c, max(g), %s, %s, %s FROM (SELECT %s, part_start, %s, %s FROM %s GROUP BY 1, 2)
         AS parts (c, part_start, g, ge, gee, %s) GROUP BY c',
        format(joined, 'ge'), CASE WHEN scatter IS NULL THEN 'NULL::float8[]' ELSE format(joined, 'gee') END,
        pgfcm._list(pgfcm._each('max(t%s)', cardinality(totals))),
        c, pgfcm._aggregates(g, ge, pgfcm._products(ge, e, scatter)), pgfcm._list(totals),
        pgfcm._from(pgfcm._layer(rows, ARRAY['start AS part_start',
                                             format('e[start:start + %s] AS part', part_size - 1)])),
        pgfcm._list(pgfcm._each('t%s', cardinality(totals))));
END
$$;

-- One set of aggregates, grouped by the cluster c, for rows of weight g (NULL for 1).
CREATE OR REPLACE FUNCTION pgfcm._sums_grouped(
    rows pgfcm._rows, plan pgfcm._plan, clusters pgfcm._cluster[], c text, g text, totals text[], scatter text)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(rows.x);
    kept CONSTANT text[] := ARRAY(SELECT name FROM unnest(rows.keep) AS name WHERE name <> ALL (rows.x_columns));
    e text[] := rows.x;
    ge text[];
BEGIN
    IF plan.is_centered THEN
        rows := pgfcm._layer(rows, ARRAY[pgfcm._array_sql(
            plan, 'SELECT array_agg(centroid) FROM unnest(clusters)',
            (SELECT array_agg(centroid) FROM unnest(clusters))) || ' AS pivots']);
        e := pgfcm._each(format('(%%s - pivots[%s][%%s])', c), e);
    END IF;
    rows.keep := kept;

    IF d * (1 + (scatter IS NOT NULL)::int) > 2 * pgfcm._constant('max_columns') THEN
        rows := pgfcm._layer(rows, ARRAY[
            CASE WHEN plan.is_centered THEN format('ARRAY[%s]', pgfcm._list(e)) ELSE rows.x_array END || ' AS e']);
        RETURN pgfcm._sums_in_parts(rows, c, g, totals, scatter);
    ELSIF plan.is_centered AND scatter IS NOT NULL THEN
        rows := pgfcm._feature_layer(rows, 'e', e, as_columns => true);
        e := rows.x;
    END IF;
    ge := pgfcm._each(concat(g || ' * ', '%s'), e);
    IF g IS NOT NULL AND scatter = 'full' THEN
        rows := pgfcm._layer(rows, pgfcm._each('%s AS ge%s', ge), rows.x_columns);
        ge := pgfcm._each('ge%s', d);
    END IF;
    IF scatter = 'full' AND d * (d + 3) / 2 > 2 * pgfcm._constant('max_columns') THEN
        -- A worker could not hand over that many aggregates, and this fence keeps them from the workers.
        rows.sql := format('(SELECT * FROM %s OFFSET 0) AS serial', rows.sql);
    END IF;
    RETURN format('SELECT %s, %s, %s FROM %s GROUP BY 1',
                  c, pgfcm._aggregates(g, ge, pgfcm._products(ge, e, scatter)), pgfcm._list(totals), pgfcm._from(rows));
END
$$;
