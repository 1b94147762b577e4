-- Samples in memory that do not depend on the rows' physical order. Their points are distinct and sorted by value.

-- The usual size, less for wide rows, and enough rows for each of k clusters.
CREATE OR REPLACE FUNCTION pgfcm._sample_size(k int, d int) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN greatest(least(pgfcm._constant('sample_rows'), 300000 / d),
                least(40 * k, pgfcm._constant('sample_rows') + 10 * k, 1500000 / d), 8 * k, 200);

-- The query for at most size points from a query with the columns x and w, each with the weight of all that it stands
-- for. Where there are more, it keeps those of the highest priority, which is weight times importance over a random
-- number (Duffield, Lund and Thorup's priority sampling).
CREATE OR REPLACE FUNCTION pgfcm._draw_sql(query text, size int, seed int, importance text = '''1''::float8')
RETURNS text
LANGUAGE sql STABLE
RETURN format($sql$
    WITH drawn AS MATERIALIZED (
        SELECT x, w, importance,
               w * importance / pgfcm._uniform(pg_catalog.hash_array_extended(x, %1$L::int8)) AS priority
        FROM (SELECT x, sum(w) AS w, max(%2$s) AS importance FROM (%3$s) AS rows GROUP BY x) AS different
        WHERE w > '0' ORDER BY priority DESC LIMIT %4$s + 1),
    bar AS MATERIALIZED (SELECT CASE WHEN count(*) > %4$s THEN min(priority) ELSE '0' END FROM drawn)
    SELECT pg_catalog.array_agg(ROW(i::int, w, x)::pgfcm._point ORDER BY i)
    FROM (SELECT row_number() OVER (ORDER BY x) AS i, greatest(w, (TABLE bar) / importance) AS w, x
          FROM drawn WHERE priority > (TABLE bar)) AS sample$sql$,
    seed, importance, query, size);

CREATE OR REPLACE FUNCTION pgfcm._draw(data pgfcm._data, rows pgfcm._rows, size int, seed int) RETURNS pgfcm._point[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._ask(NULL::pgfcm._point[], data, pgfcm._draw_sql(
        format('SELECT %s AS x, %s AS w FROM %s', rows.x_array, pgfcm._weighted(rows), pgfcm._from(rows)), size, seed));
END
$$;

-- Whether a fraction of a table has about that fraction of its weight. A hash takes all copies of a value or none,
-- and knows no weights, so it need not.
CREATE OR REPLACE FUNCTION pgfcm._is_fair(weight float8, fraction float8, table_weight float8) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(weight / fraction / table_weight BETWEEN 0.8 AND 1.25, false);

-- About size rows of a counted table, still in source units.
CREATE OR REPLACE FUNCTION pgfcm._raw_sample(data pgfcm._data, size int) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    part CONSTANT pgfcm._data := pgfcm._fraction_of(data, size / data.rows::float8);
    rows pgfcm._rows := pgfcm._read(part);
    points pgfcm._point[];
BEGIN
    rows.filter := pgfcm._usable_sql(rows, data.space);
    points := pgfcm._draw(part, rows, 2 * size, data.seed);
    data.is_divisible := part.is_sample AND cardinality(points) >= size / 4
                         AND pgfcm._is_fair(pgfcm._total_weight(points), part.fraction, data.weight);
    IF data.is_divisible OR NOT part.is_sample THEN
        data.bias := CASE WHEN data.is_divisible AND (data.source).key = '{}'
                          THEN abs(1 - pgfcm._total_weight(points) / part.fraction / data.weight) END;
        RETURN pgfcm._in_memory(data, points, part.is_sample);
    END IF;

    -- The hash has failed, so weigh every value.
    data.is_divisible := false;
    rows := pgfcm._read(data);
    rows.filter := pgfcm._usable_sql(rows, data.space);
    points := pgfcm._draw(data, rows, size, data.seed);
    RETURN pgfcm._in_memory(data, points, is_sample => cardinality(points) >= size);
END
$$;

-- Such a sample in the engine units of a space.
CREATE OR REPLACE FUNCTION pgfcm._scaled_sample(raw pgfcm._data, space pgfcm._space) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows;
BEGIN
    raw.space := space;
    IF NOT pgfcm._is_spherical(space.metric) AND pgfcm._is_unscaled_vector(space.features) THEN
        RETURN raw;
    END IF;
    rows := pgfcm._read_points(cardinality(space.features));
    rows := pgfcm._scale(rows, space, as_columns => false, usable_only => true);
    RETURN pgfcm._in_memory(raw, pgfcm._draw(raw, rows, cardinality(raw.points), raw.seed), raw.is_sample);
END
$$;

-- At most size of the points.
CREATE OR REPLACE FUNCTION pgfcm._thinned(sample pgfcm._data, size int) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF cardinality(sample.points) <= size THEN
        RETURN sample;
    END IF;
    RETURN pgfcm._in_memory(
        sample,
        pgfcm._draw(sample, pgfcm._read_points(cardinality(sample.points[1].x)), size, ~sample.seed),
        is_sample => true);
END
$$;
