-- Strays: a handful of rows so far out in some column that they would shape its scale, or take a cluster; or rather
-- more, if they are absurdly far out. A fit reads only the rows within its space's fences. A model keeps no fences, so
-- it scores strays like any other row.

-- The bounds that lie this many times the transformed distance between low and high beyond those.
CREATE OR REPLACE FUNCTION pgfcm._widened(core pgfcm._fence, transforms pgfcm._transform[], times float8)
RETURNS pgfcm._fence
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    t CONSTANT pgfcm._transform := (SELECT own FROM unnest(transforms) AS own WHERE own.l = core.l);
    low CONSTANT float8 := pgfcm._transformed(t.kind, t.pivot, t.width, core.low);
    high CONSTANT float8 := pgfcm._transformed(t.kind, t.pivot, t.width, core.high);
    widest_transformed CONSTANT float8 := 100;  -- so that the inverse stays finite
    margin CONSTANT float8 := least(times * (high - low), CASE WHEN t.kind IS NOT NULL THEN widest_transformed END);
BEGIN
    RETURN ROW(core.l, pgfcm._untransformed(t.kind, t.pivot, t.width, low - margin),
               pgfcm._untransformed(t.kind, t.pivot, t.width, high + margin));
END
$$;

-- The outermost values beyond the fences, as far in as the first that is not among a handful. Each is a point whose i
-- is its feature, with the weight of its rows and of all that lie farther out.
CREATE OR REPLACE FUNCTION pgfcm._beyond(data pgfcm._data, fences pgfcm._fence[]) RETURNS pgfcm._point[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows := pgfcm._usable_rows(data);
BEGIN
    rows.filter := concat_ws(' AND ', rows.filter, pgfcm._is_stray_sql(fences, rows.x));
    RETURN pgfcm._ask(NULL::pgfcm._point[], data, format($sql$
        SELECT pg_catalog.array_agg(ROW(l, outward, ARRAY[value])::pgfcm._point)
        FROM (SELECT l, value, w, sum(w) OVER (PARTITION BY l, side ORDER BY side * value DESC) AS outward
              FROM (SELECT l, x[l] AS value, sign(x[l] - high) AS side, sum(w) AS w
                    FROM (SELECT %s AS x, %s AS w FROM %s OFFSET '0'::int8) AS suspects,
                         pg_catalog.unnest(%L::pgfcm._fence[])
                    WHERE x[l] NOT BETWEEN low AND high AND %s GROUP BY 1, 2, 3) AS different) AS ranked
        WHERE outward - w <= %s$sql$,
        rows.x_array, pgfcm._weighted(rows), pgfcm._from(rows), fences, pgfcm._finite_sql('x[l]'),
        pgfcm._literal(pgfcm._handful_weight(data))));
END
$$;

-- The fence of one column, if some of the suspects lie beyond it. Where the table has more than a handful of far rows,
-- they widen the core, unless they are placeholders.
CREATE OR REPLACE FUNCTION pgfcm._fence_for(
    core pgfcm._fence, suspects pgfcm._point[], data pgfcm._data, OUT fence pgfcm._fence, OUT has_placeholders boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    absurd CONSTANT float8 := 1000;  -- ranges: rows so far out hold placeholders, and are no group
    sane CONSTANT pgfcm._fence := pgfcm._widened(core, (data.space).transforms, absurd);
    unseen CONSTANT float8 := pgfcm._constant('clipped_share') * data.weight;  -- more would show in the column's shape
    handful CONSTANT float8 := pgfcm._handful_weight(data);
BEGIN
    SELECT least(core.low, min(value) FILTER (WHERE NOT is_placeholder)),
           greatest(core.high, max(value) FILTER (WHERE NOT is_placeholder)), bool_or(is_placeholder)
    INTO core.low, core.high, has_placeholders
    FROM (SELECT x[1] AS value, x[1] NOT BETWEEN sane.low AND sane.high AND w <= unseen AS is_placeholder
          FROM unnest(suspects) WHERE i = core.l AND w > handful) AS many;
    fence := pgfcm._widened(core, (data.space).transforms, pgfcm._constant('stray_ranges'));
    IF NOT EXISTS (SELECT FROM unnest(suspects) WHERE i = core.l AND x[1] NOT BETWEEN fence.low AND fence.high) THEN
        fence := NULL;
    END IF;
END
$$;

-- A fence for each column that has strays, and the most rows that may lie beyond them all. The data is a table, or a
-- raw sample of all rows.
CREATE OR REPLACE FUNCTION pgfcm._find_fences(
    data pgfcm._data, shapes pgfcm._shape[], OUT fences pgfcm._fence[], OUT most_rows float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_handfuls CONSTANT int := 3;  -- in all columns together
    cores CONSTANT pgfcm._fence[] := ARRAY(SELECT core FROM unnest(shapes) WHERE (core).low < (core).high);
    suspects pgfcm._point[];
BEGIN
    IF cores = '{}' OR pgfcm._handful(data.rows) = 0 THEN
        RETURN;
    END IF;
    -- A sample misses small far groups, so the table is searched from half the way to the fences.
    suspects := pgfcm._beyond(data, ARRAY(
        SELECT pgfcm._widened(core, (data.space).transforms, pgfcm._constant('stray_ranges') / 2)
        FROM unnest(cores) AS core));
    SELECT array_agg(fence ORDER BY core.l),
           most_handfuls * pgfcm._handful(data.rows)
           + count(*) FILTER (WHERE has_placeholders) * pgfcm._constant('clipped_share') * data.rows
    INTO fences, most_rows
    FROM unnest(cores) AS core, pgfcm._fence_for(core, suspects, data) WHERE (fence).l IS NOT NULL;
END
$$;

-- A table and its raw sample without their strays, unless those are many, or k clusters need them.
CREATE OR REPLACE FUNCTION pgfcm._without_strays(
    INOUT data pgfcm._data, INOUT raw pgfcm._data, shapes pgfcm._shape[], k int)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    bounds CONSTANT record := pgfcm._find_fences(CASE WHEN raw.is_sample THEN data ELSE raw END, shapes);
    fences CONSTANT pgfcm._fence[] := bounds.fences;
    rest pgfcm._data := data;
    points pgfcm._point[];
BEGIN
    IF fences IS NULL THEN
        RETURN;
    END IF;
    rest.space.fences := fences;
    points := pgfcm._ask(NULL::pgfcm._point[], raw, format(
        'SELECT pg_catalog.array_agg(ROW(i::int, w, x)::pgfcm._point ORDER BY i)
         FROM (SELECT row_number() OVER (ORDER BY i) AS i, w, x FROM pg_catalog.unnest($1) WHERE NOT %s) AS rest',
        pgfcm._is_stray_sql(fences, pgfcm._each('x[%s]', cardinality((data.space).features)))));
    SELECT usable, weight INTO rest.rows, rest.weight FROM pgfcm._count(rest);
    IF cardinality(points) >= k AND data.rows - rest.rows <= bounds.most_rows THEN
        data := rest;
        SELECT rest.space, rest.rows, rest.weight INTO raw.space, raw.rows, raw.weight;
        raw := pgfcm._in_memory(raw, points, raw.is_sample);
    END IF;
END
$$;
