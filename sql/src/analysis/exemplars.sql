-- Each cluster's most typical rows: those nearest to its centroid.

CREATE OR REPLACE FUNCTION pgfcm._exemplars(model_name text, n int, relation regclass, callers_path text)
RETURNS TABLE (cluster int, key jsonb, distance float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    source CONSTANT pgfcm._source := (subject.data).source;
    names CONSTANT text[] := pgfcm._identifying_columns(source);
    query CONSTANT text := format($sql$
        SELECT cluster, %s, distance
        FROM (SELECT *, dense_rank() OVER (PARTITION BY cluster ORDER BY distance) AS place FROM (%s) AS scores) AS rows
        WHERE place <= %L::int$sql$,
        pgfcm._key_sql(names), pgfcm._scores_sql(subject.data, subject.clustering, '{cluster,distance}', names), n);
BEGIN
    PERFORM pgfcm._require_count(n, 'rows');
    -- Rows at one distance come in the order of their keys, and the copies of a row without a key count once.
    RETURN QUERY
    SELECT ranked.j, ranked.key, ranked.distance
    FROM (SELECT *, row_number() OVER (PARTITION BY j ORDER BY different.distance, different.key) AS place
          FROM (SELECT DISTINCT * FROM pgfcm._select_rows(source, query) AS near (j int, key jsonb, distance float8)
               ) AS different) AS ranked
    WHERE place <= n ORDER BY ranked.j, place;
END
$$;
