-- Squared distances by pgvector's functions, which run on vector instructions in float4. A row is packed once, as v.

-- The features of an unscaled vector column, as v. The cast's function fetches an out-of-line vector, once.
CREATE OR REPLACE FUNCTION pgfcm._vector_column(
    rows pgfcm._rows, plan pgfcm._plan, space pgfcm._space, usable_only boolean)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_spherical CONSTANT boolean := pgfcm._is_spherical(space.metric);
    d CONSTANT int := cardinality(space.features);
    has_imputed CONSTANT boolean := space.missing = 'mean' AND NOT usable_only;
BEGIN
    rows := pgfcm._layer(rows, array_remove(ARRAY[
        format('%1$s.vector(s1::%1$s.vector, %2$s, false) AS %3$s', plan.vector_schema, d,
               CASE WHEN is_spherical THEN 'y' ELSE 'v' END),
        rows.weight || ' AS w', CASE WHEN has_imputed THEN '0 AS imputed' END], NULL));
    rows.weight := CASE WHEN rows.weight IS NOT NULL THEN 'w' END;
    rows.keep := array_remove(rows.keep || rows.weight || CASE WHEN has_imputed THEN 'imputed' END, NULL);
    IF is_spherical THEN
        rows := pgfcm._layer(rows, ARRAY[format(
            'CASE WHEN %1$s.inner_product(y, y) > ''0'' THEN %1$s.l2_normalize(y) END AS v', plan.vector_schema)]);
    END IF;
    rows.x := pgfcm._each('x[%s]', d);
    rows.x_columns := '{v}';
    rows.x_array := 'v::real[]::float8[]';
    rows.is_complete := 'v IS NOT NULL';
    rows.filter := CASE WHEN usable_only THEN rows.is_complete END;
    RETURN rows;
END
$$;

-- So many copies of the vector name1, from the columns name1, name2, name4, ..., which hold up to most copies.
CREATE OR REPLACE FUNCTION pgfcm._copies_sql(name text, copies int, most int, vector_schema text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN copies = most THEN name || most
        WHEN copies < most THEN pgfcm._copies_sql(name, copies, most / 2, vector_schema)
        ELSE format('%s.vector_concat(%s, %s)', vector_schema, name || most,
                    pgfcm._copies_sql(name, copies - most, most, vector_schema)) END;
END
$$;

-- Adds lifted: all products of two elements of z = (v, 1). An ellipsoid's distance is then one inner product. Copies of
-- z are laid beside copies of z with a spare element, so each is turned one place further against the other. Turning by
-- 0, 1, ... places up to half the length gives every pair.
CREATE OR REPLACE FUNCTION pgfcm._lift(rows pgfcm._rows, plan pgfcm._plan, d int) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s CONSTANT text := plan.vector_schema;
    turns CONSTANT int := (d + 1) / 2 + 1;
    joined CONSTANT text := s || '.vector_concat(%s, %s) AS %s';
    most int := 1;
    carry text[] := rows.inputs || '{z1,spaced1}';
BEGIN
    rows := pgfcm._layer(rows, ARRAY[format(joined, 'v', '''[1]''', 'z1'), format(joined, 'v', '''[1,0]''', 'spaced1')],
                         rows.inputs);
    -- Doubling takes a layer, which only pays while it saves more than one call.
    WHILE 3 * most < turns LOOP
        rows := pgfcm._layer(rows, ARRAY(SELECT format(joined, name || most, name || most, name || 2 * most)
                                         FROM unnest('{z,spaced}'::text[]) AS name), carry);
        most := 2 * most;
        carry := carry || ARRAY['z' || most, 'spaced' || most];
    END LOOP;
    rows := pgfcm._layer(rows, ARRAY[format(
        '%1$s.vector_mul(%1$s.subvector(%2$s, 1, %3$s), %4$s) AS lifted', s, pgfcm._copies_sql('z', turns + 1, most, s),
        (d + 2) * turns, pgfcm._copies_sql('spaced', turns, most, s))], rows.inputs);
    rows.inputs := rows.inputs || 'lifted'::text;
    RETURN rows;
END
$$;

-- The coefficients of bias + gain * zᵀ P z in that order. An entry off the diagonal counts twice, unless its pair comes
-- twice.
CREATE OR REPLACE FUNCTION pgfcm._lifted_coefficients(quadric float8[], size int, gain float8, bias float8)
RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    coefficients float8[] := array_fill(0::float8, ARRAY[(size + 1) * (size / 2 + 1)]);
    times float8;
    t int;
BEGIN
    FOR turn IN 0..size / 2 LOOP
        times := gain * CASE WHEN turn = 0 OR 2 * turn = size THEN 1 ELSE 2 END;
        FOR l IN 1..size LOOP
            t := l + turn;
            coefficients[turn * (size + 1) + l] := times * quadric[CASE WHEN t <= size THEN t * (t - 1) / 2 + l
                                                                        ELSE l * (l - 1) / 2 + t - size END];
        END LOOP;
    END LOOP;
    coefficients[size] := coefficients[size] + bias;
    RETURN coefficients;
END
$$;

-- Adds v. A row beyond safe_bound gets far_x, its features in float8, instead.
CREATE OR REPLACE FUNCTION pgfcm._pack(
    rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering, safe_bound float8)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s CONSTANT text := plan.vector_schema;
    d CONSTANT int := pgfcm._d(clustering);
    packed text := format('%s::%s.vector', rows.x_array, s);
BEGIN
    rows.inputs := '{v}';
    IF plan.layout <> 'vector' THEN
        IF NOT pgfcm._is_round(clustering) THEN
            packed := pgfcm._nudged_sql(packed, d::text, s);
        END IF;
        IF safe_bound IS NULL THEN
            rows := CASE WHEN rows.keep && rows.x_columns THEN rows ELSE pgfcm._unfenced(rows) END;
            rows := pgfcm._layer(rows, ARRAY[packed || ' AS v']);
        ELSE
            rows := pgfcm._layer(
                rows, ARRAY[format('CASE WHEN %s THEN %s END AS v', pgfcm._within_sql('x', safe_bound), packed)],
                '{x}');
            -- Only a row without v reads far_x, so it does not matter how often.
            rows := pgfcm._unfenced(pgfcm._layer(
                rows, ARRAY[format('CASE WHEN v IS NULL AND %s THEN x END AS far_x', rows.is_complete)], '{v}'));
            rows.inputs := '{v,far_x}';
        END IF;
    END IF;
    RETURN rows;
END
$$;

-- The squared distance to cluster j, in expanded form if it is given its coefficients. It is NULL without v or far_x.
--
--   round:      l2_squared(v, c)
--   diagonal:   l2_squared(v * a, b)
--   ellipsoid:  l2_squared([inner_product(v, a1), inner_product(v, a2)], b)
--   expanded:   abs(inner_product(lifted, p))
--   folded:     inner_product(lifted, p), which is the cost
CREATE OR REPLACE FUNCTION pgfcm._vector_distance_sql(
    rows pgfcm._rows, plan pgfcm._plan, cluster pgfcm._cluster, j int, expansion float8[])
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s CONSTANT text := plan.vector_schema;
    vector CONSTANT text := s || '.vector';
    d CONSTANT int := cardinality(cluster.centroid);
    path CONSTANT text := format('clusters[%s].', j);
    given CONSTANT text := CASE WHEN plan.is_prepared THEN 'cluster' || j END;
    is_folded CONSTANT boolean := plan.distances = 'folded';
    whitened text[];
    distance text;
    far text;
BEGIN
    IF expansion IS NOT NULL THEN
        distance := format('%s(%s.inner_product(lifted, %s))', CASE WHEN NOT is_folded THEN 'abs' END, s,
                           coalesce(given, pgfcm._array_sql(plan, NULL, expansion, vector)));
    ELSIF cluster.whitener IS NULL THEN
        distance := format('%s.vector_l2_squared_distance(v, %s)', s,
                           coalesce(given, pgfcm._array_sql(plan, NULL, cluster.centroid, vector)));
    ELSE
        FOR t IN 1..CASE WHEN cardinality(cluster.whitener) > d THEN d ELSE 0 END LOOP
            whitened[t] := format('%s.inner_product(v, %s)', s, pgfcm._array_sql(
                plan, format('%swhitener[%s:%s] || array_fill(0::float8, ARRAY[%s])',
                             path, t * (t - 1) / 2 + 1, t * (t + 1) / 2, d - t),
                cluster.whitener[t * (t - 1) / 2 + 1:t * (t + 1) / 2] || array_fill(0::float8, ARRAY[d - t]), vector));
        END LOOP;
        distance := format(
            '%s.vector_l2_squared_distance(%s, %s)',
            s,
            coalesce('CASE WHEN v IS NOT NULL THEN ARRAY[' || pgfcm._list(whitened) || ']::' || vector || ' END',
                     format('%s.vector_mul(v, %s)',
                            s, pgfcm._array_sql(plan, path || 'whitener', cluster.whitener, vector))),
            pgfcm._array_sql(plan, path || 'shift', cluster.shift, vector));
    END IF;
    IF 'far_x' <> ALL (rows.inputs) THEN
        RETURN distance;
    END IF;
    far := pgfcm._looped_distance_sql('far_x', plan, cluster, j);
    RETURN format('coalesce(%s, %s)', distance,
                  CASE WHEN is_folded THEN pgfcm._cost_sql(plan, 'gaussian', cluster, j, far) ELSE far END);
END
$$;
