-- The top of a pass: each cluster's weight g and its sums of g e and g e e, where e is x less a pivot.
-- The query's one value is a pgfcm._sums[].

-- For soft memberships in a few clusters: one set of aggregates for each cluster, side by side.
CREATE OR REPLACE FUNCTION pgfcm._sums_side_by_side(
    rows pgfcm._rows, model pgfcm._model, pivots pgfcm._cluster[], covariance text, watch pgfcm._watch, bound boolean)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    damping CONSTANT text := (pgfcm._rules(model)).damping;
    weights text[];
    tallies text[];
    e text[];
    squares text[] := pgfcm._products(rows.x, rows.x, covariance);
    shared text[] := '{}';
    sums text[];
BEGIN
    IF pivots IS NULL AND covariance IS NOT NULL THEN
        shared := pgfcm._each('%s AS square%s', squares);
        squares := pgfcm._each('square%s', cardinality(squares));
    END IF;
    FOR j IN 1..model.k LOOP
        weights[j] := pgfcm._weight_sql(model, damping, 'r' || j, j::text);
        e := rows.x;
        IF pivots IS NOT NULL THEN
            e := ARRAY(SELECT format('(%s - %s)', x, c)
                       FROM unnest(e, pgfcm._parameters(bound, j, 'centroid', pivots[j].centroid)) AS pair (x, c));
            squares := pgfcm._products(e, e, covariance);
        END IF;
        -- The first cluster's entry holds the tallies of all, but for sizes, where those are wanted.
        tallies := CASE j WHEN 1 THEN pgfcm._tallies(rows, model, NULL, watch)
                        ELSE array_fill('NULL::float8'::text, '{6}') END;
        IF covariance IS NOT NULL THEN
            tallies[1:2] := (pgfcm._tallies(rows, model, format('j = %s', j), NULL))[1:2];
        END IF;
        sums[j] := format('ROW(%s, %s, %s)::pgfcm._sums', j,
                          pgfcm._aggregates('g' || j, pgfcm._each(format('g%s * %%s', j), e), CASE
                              WHEN covariance IS NOT NULL THEN pgfcm._each(format('g%s * %%s', j), squares) END),
                          pgfcm._list(tallies));
    END LOOP;
    RETURN format('SELECT ARRAY[%s] FROM %s', pgfcm._list(sums),
                  pgfcm._from(pgfcm._layer(pgfcm._lead_layer(rows, model), pgfcm._each('%s AS g%s', weights)
                                           || shared)));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._join_parts(parts float8[], d int) RETURNS float8[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (ARRAY(SELECT unnest(parts)))[:d];

-- For more features than a layer has room for aggregates: the array e is summed in parts of 200.
CREATE OR REPLACE FUNCTION pgfcm._sums_in_parts(rows pgfcm._rows, c text, g text, tallies text[], covariance text)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(rows.x);
    e CONSTANT text[] := pgfcm._each('part[%s]', 200);
    ge CONSTANT text[] := pgfcm._each(concat(g || ' * ', '%s'), e);
    joined CONSTANT text := format('pgfcm._join_parts(pg_catalog.array_agg(%%s ORDER BY part_start), %s)', d);
BEGIN
    rows.sql := format('%s, generate_series(1, %s, 200) AS start', rows.sql, d);
    RETURN format('SELECT c, max(g), %s, %s, %s FROM (SELECT %s, part_start, %s, %s FROM %s GROUP BY 1, 2)
                   AS parts (c, part_start, g, ge, gee, %s) GROUP BY c',
        format(joined, 'ge'), CASE WHEN covariance IS NULL THEN 'NULL::float8[]' ELSE format(joined, 'gee') END,
        pgfcm._list(pgfcm._each('max(t%s)', cardinality(tallies))),
        c, pgfcm._aggregates(g, ge, pgfcm._products(ge, e, covariance)), pgfcm._list(tallies),
        pgfcm._from(pgfcm._layer(rows, ARRAY['start AS part_start', 'e[start:start + 199] AS part'])),
        pgfcm._list(pgfcm._each('t%s', cardinality(tallies))));
END
$$;

-- One set of aggregates, grouped by the cluster c, for rows of weight g (NULL for 1).
CREATE OR REPLACE FUNCTION pgfcm._sums_by_cluster(
    rows pgfcm._rows, c text, g text, tallies text[], pivots pgfcm._cluster[], covariance text, bound boolean)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(rows.x);
    e text[] := rows.x;
    ge text[];
    kept text[] := ARRAY(SELECT name FROM unnest(rows.keep) AS name WHERE name <> ALL (pgfcm._x_columns(rows)));
BEGIN
    IF pivots IS NOT NULL THEN
        rows := pgfcm._layer(rows, ARRAY[format('%s AS pivots', CASE
            WHEN bound THEN '(SELECT pg_catalog.array_agg(centroid) FROM pg_catalog.unnest(clusters))'
            ELSE pgfcm._literal((SELECT array_agg(centroid) FROM unnest(pivots))) END)]);
        e := pgfcm._each(format('(%%s - pivots[%s][%%s])', c), e);
    END IF;

    IF d > 800 THEN
        rows.keep := kept;
        RETURN pgfcm._sums_in_parts(pgfcm._layer(rows, ARRAY[format(
            '%s AS e', CASE WHEN pivots IS NULL THEN 'x' ELSE format('ARRAY[%s]', pgfcm._list(e)) END)]), c, g, tallies,
            covariance);
    END IF;

    IF pivots IS NOT NULL AND covariance IS NOT NULL THEN
        rows.keep := kept;
        rows := pgfcm._layer(rows, pgfcm._each('%s AS e%s', e));
        e := pgfcm._each('e%s', d);
    END IF;
    ge := pgfcm._each(concat(g || ' * ', '%s'), e);
    IF g IS NOT NULL AND covariance = 'full' THEN
        rows.keep := kept;
        rows := pgfcm._layer(rows, pgfcm._each('%s AS ge%s', ge),
                             CASE WHEN pivots IS NULL THEN pgfcm._x_columns(rows) ELSE e END);
        ge := pgfcm._each('ge%s', d);
    END IF;
    IF covariance = 'full' AND d > 54 THEN
        -- A worker could not hand over that many aggregates, and this fence keeps them from the workers.
        rows.sql := format('(SELECT * FROM %s OFFSET 0) AS serial', rows.sql);
    END IF;
    RETURN format('SELECT %s, %s, %s FROM %s GROUP BY 1',
                  c, pgfcm._aggregates(g, ge, pgfcm._products(ge, e, covariance)), pgfcm._list(tallies),
                  pgfcm._from(rows));
END
$$;

-- The same with pgvector's arithmetic. Its sum adds in float4, and can drift in the fifth digit even about a pivot.
-- Its avg adds in float8 at several times the cost, and serves wherever the answer may be final.
CREATE OR REPLACE FUNCTION pgfcm._sums_of_vectors(
    rows pgfcm._rows, c text, g text, tallies text[], pivots pgfcm._cluster[], covariance text, bound boolean)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v CONSTANT text := rows.vector_schema;
    exact CONSTANT text := 'pgfcm._times(count(*)::float8, %s.avg(%s)::real[]::float8[])';
    rough CONSTANT text := CASE WHEN rows.size > 1e6 THEN exact ELSE '%s.sum(%s)::real[]::float8[]' END;
    ge text := 'e';
BEGIN
    rows := pgfcm._layer(rows, ARRAY[format('%s.vector_sub(x, %s[%s]) AS e', v, CASE
        WHEN bound THEN format('(SELECT pg_catalog.array_agg(centroid::%s.vector) FROM pg_catalog.unnest(clusters))', v)
        ELSE (SELECT format('(ARRAY[%s])', string_agg(pgfcm._vector_literal(centroid, v), ', '))
              FROM unnest(pivots)) END, c)]);
    IF g IS NOT NULL THEN
        rows := pgfcm._layer(rows, ARRAY[format($sql$
            CASE WHEN abs(%1$s - '1') < '1e-7' THEN e
                 ELSE %2$s.vector_mul(e, pg_catalog.array_fill(greatest(%1$s, '1e-15')::real, ARRAY[%3$s])::%2$s.vector)
            END AS ge$sql$, g, v, cardinality(rows.x))], '{e}');
        ge := 'ge';
    END IF;
    RETURN format('SELECT %s, %s, %s, %s, %s FROM %s GROUP BY 1',
        c, coalesce('sum(' || g || ')', 'count(*)::float8'),
        format(CASE WHEN covariance IS NULL THEN rough ELSE exact END, v, ge),
        CASE WHEN covariance IS NULL THEN 'NULL::float8[]'
             ELSE format(rough, v, format('%s.vector_mul(%s, e)', v, ge)) END,
        pgfcm._list(tallies), pgfcm._from(rows));
END
$$;

-- A whole pass over rows in engine units. A report adds sizes and, to round clusters, their variances.
-- A bound query's pivots are its clusters.
CREATE OR REPLACE FUNCTION pgfcm._sums_sql(
    rows pgfcm._rows, model pgfcm._model, pivots pgfcm._cluster[], report boolean, watch pgfcm._watch = NULL,
    bound boolean = false, negligible float8 = NULL)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    covariance CONSTANT text := coalesce(model.covariance, CASE WHEN report THEN 'diagonal' END);
    d CONSTANT int := cardinality(rows.x);
    c text := 'j';
    g text := rows.weight;
    tallies text[] := pgfcm._tallies(rows, model, NULL, watch);
BEGIN
    rows.keep := array_remove(pgfcm._x_columns(rows) || rows.weight, NULL);
    rows := pgfcm._memberships(rows, model, bound);
    IF model.rule <> 'nearest' THEN
        -- Grouping pays where it can drop most weights, which it cannot under the long tails of a large m.
        IF rows.shape = 'columns' AND model.k <= 200 AND (CASE
            WHEN covariance = 'full' THEN pivots IS NULL AND model.k * (d + 1) * (d + 2) / 2 <= 200
            ELSE model.k * (d + 1) <= CASE WHEN model.m >= 1.4 THEN 700 ELSE 100 END END)
        THEN
            RETURN pgfcm._sums_side_by_side(rows, model, pivots, covariance, watch, bound);
        END IF;
        rows := pgfcm._unnest_weights(rows, model, coalesce(
            negligible, CASE WHEN bound THEN 1e-18 ELSE pgfcm._negligible(model, rows.shape) END));
        c := 'c';
        g := 'g';
        tallies := pgfcm._tallies(rows, model, 'c = j', watch);
    END IF;
    RETURN format(
        'SELECT pg_catalog.array_agg(ROW(sums.*)::pgfcm._sums)
         FROM (%s) AS sums (j, g, ge, gee, t1, t2, t3, t4, t5, t6)',
        CASE rows.shape WHEN 'vector' THEN pgfcm._sums_of_vectors(rows, c, g, tallies, pivots, covariance, bound)
                        ELSE pgfcm._sums_by_cluster(rows, c, g, tallies, pivots, covariance, bound) END);
END
$$;
