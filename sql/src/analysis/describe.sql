-- Each feature's mean and standard deviation among each cluster's members, in the source's units.

-- The members of a level with their values as the source has them: not yet scaled, and never normalized.
CREATE OR REPLACE FUNCTION pgfcm._raw_members(model pgfcm._model, data pgfcm._data, level float8) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names CONSTANT text[] := ARRAY(SELECT name FROM pgfcm._feature_columns(model.features));
    rows pgfcm._rows := pgfcm._members(model, data, level, names, false);
    source pgfcm._source := data.source;
    features pgfcm._feature[] := model.features;
    feature pgfcm._feature;
BEGIN
    source.sql := format('(SELECT %s FROM %s)',
        pgfcm._list(rows.keep[:cardinality(names)] || ARRAY['j', rows.weight]), pgfcm._from(rows));
    FOR l IN 1..cardinality(features) LOOP
        feature := features[l];
        feature.column_name := rows.keep[feature.slot];
        features[l] := feature;
    END LOOP;
    model.features := features;
    model.weight_column := rows.weight;
    RETURN pgfcm._read(model, source, '{j}');
END
$$;

-- Features made from those, with the cluster's number named j again.
CREATE OR REPLACE FUNCTION pgfcm._as_members(rows pgfcm._rows) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    kept CONSTANT text[] := array_remove(pgfcm._x_columns(rows) || rows.weight, NULL);
BEGIN
    rows.sql := format('(SELECT %s AS j, %s FROM %s) AS members', rows.keep[1], pgfcm._list(kept), pgfcm._from(rows));
    rows.filter := NULL;
    rows.keep := kept || 'j'::text;
    RETURN rows;
END
$$;

-- For each cluster and feature: the weight of the members that have a value, and their mean and variance in
-- engine units.
CREATE OR REPLACE FUNCTION pgfcm._member_profiles(model pgfcm._model, data pgfcm._data, level float8)
RETURNS TABLE (j int, l int, weight float8, mean float8, variance float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    plain pgfcm._model := model;
    raw pgfcm._rows;
    rows pgfcm._rows;
    pivots pgfcm._cluster[];
    moments pgfcm._moments[];
    gaps pgfcm._moments[];
BEGIN
    IF model.metric = 'cosine' OR model.missing = 'mean' THEN
        raw := pgfcm._raw_members(model, data, level);
        plain.metric := 'euclidean';
        rows := pgfcm._scale(raw, plain);
        rows := pgfcm._as_members(rows);
    ELSE
        rows := pgfcm._members(model, data, level);
    END IF;
    -- Always about the centroids: one feature may be narrow in a cluster that is wide.
    pivots := coalesce(pgfcm._pivots(model, rows.shape), model.clusters);
    moments := (pgfcm._member_sums(model, data, level, rows, pivots, 'diagonal')).moments;

    IF model.missing = 'mean' AND data.vector_schema IS NULL THEN
        -- The share of each cluster that lacks each feature.
        raw.shape := rows.shape;
        rows := pgfcm._feature_layer(
            raw, 'x', pgfcm._each(format('CASE WHEN %s THEN 0 ELSE 1 END::float8', pgfcm._finite_sql('%s')), raw.x),
            ARRAY[format('%s AS w', pgfcm._weighted(raw))]);
        rows.weight := 'w';
        gaps := (pgfcm._member_sums(model, data, level, pgfcm._as_members(rows), NULL, NULL)).moments;
    END IF;

    -- Takes the values that were filled in back out, and the rounding error out of a variance of 0.
    RETURN QUERY
    SELECT cluster.ordinality::int, f.l::int, cluster.weight * present, f.mean + shift,
           CASE WHEN spread > 1e-12 * (f.variance + pgfcm._flush(f.mean - pivot) ^ 2) THEN spread ELSE 0 END
    FROM unnest(moments) WITH ORDINALITY AS cluster,
         unnest(cluster.mean, pgfcm._variances(moments[cluster.ordinality]), gaps[cluster.ordinality].mean,
                ARRAY(SELECT coalesce(feature.mean, 0) FROM unnest(model.features) AS feature),
                pivots[cluster.ordinality].centroid) WITH ORDINALITY AS f (mean, variance, lacking, fill, pivot, l),
         LATERAL (SELECT nullif(1 - coalesce(lacking, 0), 0)) AS share (present),
         LATERAL (SELECT (f.mean - fill) * (1 / present - 1)) AS correction (shift),
         LATERAL (SELECT f.variance / present - shift * (f.mean + shift - fill)) AS corrected (spread)
    WHERE cluster.weight > 0 AND present > 1e-12;
END
$$;

-- A mean in the source's units, without the rounding error that would hide a 0, or an indicator's 1.
CREATE OR REPLACE FUNCTION pgfcm._source_mean(kind text, origin float8, factor float8, mean float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN kind IN ('category', 'boolean') AND abs(origin + mean / factor - 0.5) > 0.5 - 1e-11
            THEN abs(round(origin + mean / factor))
            WHEN abs(origin + mean / factor) < 1e-13 * abs(origin) OR abs(origin * factor + mean) < 1e-18 THEN 0
            ELSE origin + mean / factor END;

CREATE OR REPLACE FUNCTION pgfcm._describe(model_name text, max_rows int, relation regclass, callers_path text)
RETURNS TABLE (cluster int, feature text, mean float8, stddev float8, overall_mean float8, deviation float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    model CONSTANT pgfcm._model := pgfcm._crisp(subject.model);
    level float8 := 1;
BEGIN
    PERFORM pgfcm._require_max_rows(max_rows);
    IF max_rows IS NOT NULL THEN
        level := pgfcm._fair_fraction(model, pgfcm._counted(model, subject.data), max_rows);
    END IF;
    RETURN QUERY
    WITH profiles AS MATERIALIZED (
        SELECT p.*, sum(p.weight * p.mean) OVER features / sum(p.weight) OVER features AS middle
        FROM pgfcm._member_profiles(model, subject.data, level) AS p WINDOW features AS (PARTITION BY l)
    ), overall AS (
        SELECT l, min(middle) AS middle,
               sqrt(sum(weight * (variance + pgfcm._flush(p.mean - middle) ^ 2)) / sum(weight)) AS spread
        FROM profiles AS p GROUP BY l
    )
    SELECT j, f.name, pgfcm._source_mean(f.kind, f.origin, f.factor, p.mean), sqrt(p.variance) / f.factor,
           pgfcm._source_mean(f.kind, f.origin, f.factor, overall.middle),
           CASE WHEN spread > 1e-12 * abs(overall.middle) THEN (p.mean - overall.middle) / spread ELSE 0 * p.mean END
    FROM generate_series(1, model.k) AS j
    CROSS JOIN (SELECT *, ordinality::int AS l FROM unnest(model.features) WITH ORDINALITY) AS f
    LEFT JOIN overall USING (l)
    LEFT JOIN profiles AS p USING (j, l)
    ORDER BY j, l;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm.describe(model text, max_rows int = NULL, source regclass = NULL)
RETURNS TABLE (cluster int, feature text, mean float8, stddev float8, overall_mean float8, deviation float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._describe(model, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.describe IS
    'Each feature''s mean and standard deviation in each cluster, in the source''s units';
