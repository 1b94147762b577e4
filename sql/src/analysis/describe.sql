-- Each feature's mean and standard deviation among each cluster's members, in the source's units.

-- For each cluster and feature: the weight of the members that have a value, and their mean and variance in
-- the units of those features. The values are the source's own: not filled in, transformed or normalized.
CREATE OR REPLACE FUNCTION pgfcm._member_statistics(clustering pgfcm._clustering, data pgfcm._data)
RETURNS TABLE (j int, l int, weight float8, mean float8, variance float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    space CONSTANT pgfcm._space := data.space;
    features CONSTANT pgfcm._feature[] := pgfcm._untransformed_features(space);
    rows pgfcm._rows := pgfcm._member_values(clustering, data, space.features);
    -- Weighted sums are taken about the centroids: one feature may be narrow in a cluster that is wide.
    centroids CONSTANT float8[] := (
        SELECT array_agg(pgfcm._to_source(space.features, space.transforms, space.metric, centroid))
        FROM unnest(clustering.clusters));
    periods CONSTANT float8[] := pgfcm._periods(space);
    pivots text[];
BEGIN
    rows.weight := CASE WHEN space.weight_column IS NOT NULL THEN 'w' END;
    pivots := ARRAY(SELECT format('(%s)[cluster]', pgfcm._literal(ARRAY(SELECT unnest(centroids[:][t:t]))))
                    FROM generate_subscripts(rows.x, 1) AS t);
    rows.x := ARRAY(SELECT coalesce('pgfcm._wrapped(' || x || ', ' || pivot || ', ' || pgfcm._literal(period) || ')', x)
                    FROM unnest(rows.x, pivots, periods) AS feature (x, pivot, period));
    RETURN QUERY
    SELECT s.j, s.l, s.weight,
           (pgfcm._wrapped(centroids[s.j][s.l], f.mean, periods[s.l]) - f.origin) * f.factor + s.mean, s.variance
    FROM pgfcm._statistics(data, rows, pivots, ARRAY(SELECT factor FROM unnest(features)), 'cluster') AS s
    JOIN unnest(features) WITH ORDINALITY AS f ON f.ordinality = s.l;
    PERFORM pgfcm._require_rows(data, FOUND::int);
END
$$;

-- A mean in the source's units, without the rounding error that would hide a 0, or an indicator's 1.
CREATE OR REPLACE FUNCTION pgfcm._source_mean(kind text, origin float8, factor float8, mean float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN kind IN ('category', 'boolean') AND abs(origin + mean / factor - 0.5) > 0.5 - 1e-11
            THEN abs(round(origin + mean / factor))
            WHEN abs(origin + mean / factor) < 1e-13 * abs(origin) OR abs(origin * factor + mean) < 1e-15 THEN 0
            ELSE origin + mean / factor END;

CREATE OR REPLACE FUNCTION pgfcm._describe(model_name text, max_rows int, relation regclass, callers_path text)
RETURNS TABLE (cluster int, feature text, mean float8, stddev float8, overall_mean float8, deviation float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    data pgfcm._data := subject.data;
    periods CONSTANT float8[] := pgfcm._periods(data.space);
BEGIN
    PERFORM pgfcm._require_max_rows(max_rows);
    IF max_rows IS NOT NULL THEN
        data := pgfcm._fair_part(pgfcm._counted(data), max_rows);
    END IF;
    RETURN QUERY
    WITH members AS MATERIALIZED (
        SELECT p.*, sum(p.weight * p.mean) OVER features / sum(p.weight) OVER features AS middle
        FROM pgfcm._member_statistics(subject.clustering, data) AS p WINDOW features AS (PARTITION BY l)
    ), overall AS (
        SELECT l, min(middle) AS middle,
               sqrt(sum(weight * (variance + pgfcm._flush(p.mean - middle) ^ 2)) / sum(weight)) AS spread
        FROM members AS p GROUP BY l
    )
    SELECT j, f.name, pgfcm._wrapped(pgfcm._source_mean(f.kind, f.origin, f.factor, p.mean), 0, periods[l]),
           sqrt(p.variance) / f.factor,
           pgfcm._wrapped(pgfcm._source_mean(f.kind, f.origin, f.factor, overall.middle), 0, periods[l]),
           CASE WHEN spread > 1e-12 * abs(overall.middle) THEN (p.mean - overall.middle) / spread ELSE 0 * p.mean END
    FROM generate_series(1, pgfcm._k(subject.clustering)) AS j
    CROSS JOIN (SELECT *, ordinality::int AS l
                FROM unnest(pgfcm._untransformed_features(data.space)) WITH ORDINALITY) AS f
    LEFT JOIN overall USING (l)
    LEFT JOIN members AS p USING (j, l)
    ORDER BY j, l;
END
$$;
