-- Samples that do not depend on the rows' physical order.

CREATE OR REPLACE FUNCTION pgfcm._sample_size(k int, d int) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN greatest(least(2000, 300000 / d), least(40 * k, 2000 + 10 * k, 1500000 / d), 8 * k, 200);

-- The query for at most size distinct rows, each with the weight of all that it stands for. Where there are
-- more, it keeps those of the highest priority, which is weight times importance over a random number
-- (Duffield, Lund and Thorup's priority sampling).
CREATE OR REPLACE FUNCTION pgfcm._draw_sql(
    rows pgfcm._rows, x text, size int, seed int, importance text = '''1''::float8')
RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN format($sql$
        WITH drawn AS MATERIALIZED (
            SELECT x, w, importance,
                   w * importance / pgfcm._uniform(pg_catalog.hash_array_extended(x, %L::int8)) AS priority
            FROM (SELECT %s AS x, sum(%s) AS w, max(%s) AS importance FROM %s GROUP BY 1) AS different
            WHERE w > '0' ORDER BY priority DESC LIMIT %s + 1)
        SELECT pg_catalog.array_agg(ROW(i::int, w, x)::pgfcm._row ORDER BY i)
        FROM (SELECT row_number() OVER (ORDER BY x) AS i, greatest(w, bar / importance) AS w, x
              FROM drawn, (SELECT CASE WHEN count(*) > %6$s THEN min(priority) ELSE '0' END AS bar FROM drawn) AS bar
              WHERE priority > bar) AS sample$sql$,
        seed, x, pgfcm._weighted(rows), importance, pgfcm._from(rows), size);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._total_weight(sample pgfcm._row[]) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(sum(w), 0) FROM unnest(sample));

-- The usable rows of a fraction of the source, in source units.
CREATE OR REPLACE FUNCTION pgfcm._draw_values(model pgfcm._model, data pgfcm._data, fraction float8, size int)
RETURNS pgfcm._row[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows := pgfcm._read(model, data.source, '{}', fraction, data.seed);
    d CONSTANT int := cardinality(model.features);
BEGIN
    rows.filter := pgfcm._usable_sql(rows, model);
    RETURN pgfcm._select(NULL::pgfcm._row[], data.source, pgfcm._draw_sql(
        rows, CASE WHEN model.features[d].element = d THEN 'a1' ELSE format('ARRAY[%s]', pgfcm._list(rows.x)) END,
        size, data.seed));
END
$$;

-- Gives the data its sample, still in source units.
CREATE OR REPLACE FUNCTION pgfcm._take_sample(model pgfcm._model, data pgfcm._data) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    size CONSTANT int := pgfcm._sample_size(model.k, cardinality(model.features));
    fraction CONSTANT float8 := least(size / data.rows::float8, 1);
BEGIN
    data.sample := pgfcm._draw_values(model, data, fraction, 2 * size);
    data.whole := fraction = 1;
    -- A hash takes all copies of a value or none, and knows no weights. Where that shows, weigh every value.
    data.divisible := data.whole OR coalesce(
        cardinality(data.sample) >= size / 4
        AND pgfcm._total_weight(data.sample) / fraction / data.weight BETWEEN 0.8 AND 1.25, false);
    IF NOT data.divisible THEN
        data.sample := pgfcm._draw_values(model, data, 1, size);
        data.whole := cardinality(data.sample) < size;
    END IF;
    RETURN data;
END
$$;
