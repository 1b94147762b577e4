-- Comparing a source with a model's baseline.
--
-- Each comparison is of the mean of a number between 0 and 1: whether a row's value is missing, is below a cut, or is
-- in a category or a cluster, its bucket's rank, and how far that is from the middle. A difference counts if it is
-- both too large to be chance, given the rows on either side and the number of comparisons, and large enough to matter.
-- A score of 1 is that border.

-- A source's rows by histogram and bucket, in one pass. Histogram 0 is the clusters. Bucket 0 is for missing values,
-- and -1 for the other values of rows that the model skips.
CREATE OR REPLACE FUNCTION pgfcm._bucket_counts(
    data pgfcm._data, clustering pgfcm._clustering, histograms pgfcm._histogram[])
RETURNS TABLE (histogram int, bucket int, count float8, weight float8, squared_weight float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    stride CONSTANT int := 1024;  -- above any k, so that a histogram and a bucket make one number to group by
    features CONSTANT pgfcm._feature[] := (data.space).features;
    rows pgfcm._rows := pgfcm._member_values(clustering, data, features, every_row => true);
    cells text[] := ARRAY['1 + coalesce(cluster, 0)'];
    lon CONSTANT int := pgfcm._longitude_feature((data.space).metric, features);
    h pgfcm._histogram;
    feature pgfcm._feature;
    levels text[];
    counts float8[];
BEGIN
    IF lon IS NOT NULL THEN
        rows.x[lon] := format('pgfcm._longitude_near(%s, %s)', rows.x[lon], pgfcm._literal(features[lon].mean));
    END IF;
    FOREACH h IN ARRAY histograms LOOP
        feature := features[h.feature];
        levels := CASE WHEN h.cuts IS NULL THEN ARRAY(SELECT level FROM unnest(features) WHERE slot = feature.slot) END;
        cells := cells || format(
            '%s + CASE WHEN (%s) IS NOT TRUE THEN 0 WHEN is_usable THEN %s ELSE -1 END',
            cardinality(cells) * stride + 1,
            CASE WHEN levels IS NULL THEN pgfcm._finite_sql(rows.x[h.feature])
                 ELSE format('s%s IS NOT NULL', feature.slot) END,
            CASE WHEN levels IS NULL
                 THEN format('1 + pg_catalog.width_bucket(%s, %s)', rows.x[h.feature], pgfcm._literal(h.cuts))
                 ELSE format('coalesce(pg_catalog.array_position(%L::text[], s%s::text COLLATE "C"), %s)',
                             levels, feature.slot, cardinality(levels) + 1) END);
    END LOOP;
    rows.keep := '{}';
    rows := pgfcm._layer(rows, ARRAY['CASE WHEN pgfcm._is_valid_weight(w) THEN w ELSE ''0'' END AS row_weight',
                                     pgfcm._usable_sql(rows, data.space) || ' AS is_usable'], '{*}');
    counts := pgfcm._select(NULL::float8[], data.source, format($sql$
        SELECT pg_catalog.array_agg(figures)
        FROM (SELECT ARRAY[cell, count(*), sum(w), sum(w * w)] AS figures
              FROM (SELECT pg_catalog.unnest(ARRAY[%s]) AS cell, row_weight AS w FROM %s) AS cells
              GROUP BY cell) AS counted$sql$, pgfcm._list(cells), pgfcm._from(rows)));
    RETURN QUERY
    SELECT counts[i][1]::int / stride, counts[i][1]::int % stride - 1, counts[i][2], counts[i][3], counts[i][4]
    FROM generate_subscripts(counts, 1) AS i;
END
$$;

-- The Kullback-Leibler divergence between two shares.
CREATE OR REPLACE FUNCTION pgfcm._divergence(p float8, q float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p > 0 THEN p * ln(p / q) ELSE 0 END + CASE WHEN p < 1 THEN (1 - p) * ln((1 - p) / (1 - q)) ELSE 0 END;

-- The score of a mean that was p in n rows and is q in m rows: the lesser of its effect size (Cohen's h) and its
-- likelihood ratio's z, each over its border. p may be off by the bias. The mean square is that of all n + m rows, and
-- NULL for a share. chance is how often this comparison may raise a false alarm.
CREATE OR REPLACE FUNCTION pgfcm._drift_score(
    p float8, n float8, q float8, m float8, bias float8, chance float8, mean_square float8 = NULL)
RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    small_effect CONSTANT float8 := 0.2;  -- standard deviations
    tail CONSTANT float8 := -2 * ln(chance);
    critical_z CONSTANT float8 := sqrt(tail - ln(tail) - 0.3);  -- the normal quantile, to 1%
    nearest CONSTANT float8 := least(greatest(q, p * (1 - bias)), p + (1 - p) * bias, 1);
    pooled float8 := (p * n + q * m) / (n + m);
    dispersion float8;
BEGIN
    IF (abs(q - nearest) > 1e-9 AND m > 0) IS NOT TRUE THEN
        RETURN 0;
    END IF;
    dispersion := greatest(coalesce(mean_square, pooled) - pooled * pooled, 1e-100) / (pooled * (1 - pooled));
    p := nearest;
    q := least(q, 1);
    pooled := (p * n + q * m) / (n + m);
    RETURN least(2 * abs(asin(sqrt(p)) - asin(sqrt(q))) / small_effect,
                 sqrt(2 * abs(n * pgfcm._divergence(p, pooled) + m * pgfcm._divergence(q, pooled))) / critical_z)
           / sqrt(dispersion);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._drift(model_name text, relation regclass, callers_path text)
RETURNS TABLE (feature text, score float8, drifted boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    false_alarms CONSTANT float8 := 0.004;  -- of all calls; half goes to the ranks, which show a shift soonest
    model CONSTANT pgfcm._model := pgfcm._model_named(model_name);
    baseline CONSTANT pgfcm._baseline := model.baseline;
    watched CONSTANT int := cardinality(baseline.histograms);
    all_buckets CONSTANT int := model.k + 1 + (SELECT sum(cardinality(shares) + 2) FROM unnest(baseline.histograms));
    chance CONSTANT float8 := false_alarms / 2 / all_buckets;
    total_size CONSTANT float8 := (SELECT greatest(sum(size), 1) FROM unnest(model.sizes) AS size);
    -- Full covariances from few rows hug those very rows, so that fresh ones fall into other clusters.
    overfit CONSTANT float8 := CASE WHEN model.covariance = 'full'
                                    THEN least(model.k * cardinality(model.features) / total_size, 1) ELSE 0 END;
    subject record;
BEGIN
    IF watched IS NULL THEN
        RAISE EXCEPTION 'model % is from pgfcm 0.1.0, and needs one refit first', quote_literal(model_name)
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'pgfcm.refit stores the summary that pgfcm.drift compares with.';
    END IF;
    subject := pgfcm._subject(model_name, relation, callers_path, needs_key => false);
    -- Weighted shares cannot be compared with unweighted ones.
    PERFORM pgfcm._resolve_columns(((subject.data).source).relation, array_remove(ARRAY[model.weight_column], NULL));

    RETURN QUERY
    WITH counted AS MATERIALIZED (
        SELECT * FROM pgfcm._bucket_counts(subject.data, subject.clustering, baseline.histograms)
    ), expected AS (
        SELECT ordinality AS histogram, model.features[h.feature].slot, model.features[h.feature].column_name AS name,
               cuts IS NOT NULL AS is_ordered, shares, missing, baseline.sample_rows * (1 - missing) AS n, baseline.bias
        FROM unnest(baseline.histograms) WITH ORDINALITY AS h
        UNION ALL
        SELECT 0, NULL, '(clusters)', false, ARRAY(SELECT size / total_size FROM unnest(model.sizes) AS size),
               1 - model.n::float8 / baseline.all_rows,
               CASE WHEN model.weight_column IS NULL THEN model.n ELSE baseline.sample_rows END, overfit
    ), totals AS (
        -- m is the effective number of rows (Kish).
        SELECT histogram, sum(count) AS rows, coalesce(sum(count) FILTER (WHERE bucket = 0), 0) AS missing_rows,
               nullif(sum(weight) FILTER (WHERE bucket > 0), 0) AS total,
               sum(weight) FILTER (WHERE bucket > 0) ^ 2 / nullif(sum(squared_weight) FILTER (WHERE bucket > 0), 0) AS m
        FROM counted GROUP BY histogram
    ), buckets AS (
        SELECT histogram, is_ordered, bucket, n, m, bias, p, coalesce(weight, 0) / total AS q
        FROM expected JOIN totals USING (histogram) CROSS JOIN unnest(shares) WITH ORDINALITY AS b (p, bucket)
        LEFT JOIN counted USING (histogram, bucket)
    ), ranked AS (
        SELECT *, sum(p) OVER up_to AS p_up_to, sum(q) OVER up_to AS q_up_to,
               (sum(p * n + q * m) OVER up_to - (p * n + q * m) / 2) / (n + m) AS rank
        FROM buckets WINDOW up_to AS (PARTITION BY histogram ORDER BY bucket)
    ), stretched AS (
        -- From 0 to 1 over the buckets that hold rows, so that a rare flag is judged as the share that it is.
        SELECT *, (y - min(y) OVER own) / nullif(max(y) OVER own - min(y) OVER own, 0) AS x
        FROM ranked, LATERAL (VALUES ('shift', rank, false_alarms / 2 / watched),
                                     ('spread', abs(2 * rank - 1), chance)) AS test (kind, y, risk)
        WHERE is_ordered AND p + q > 0 WINDOW own AS (PARTITION BY histogram, kind)
    ), scores AS (
        SELECT histogram, CASE WHEN is_ordered THEN pgfcm._drift_score(p_up_to, n, q_up_to, m, bias, chance)
                               ELSE pgfcm._drift_score(p, n, q, m, bias, chance) END AS value
        FROM ranked
        UNION ALL
        SELECT histogram, pgfcm._drift_score(sum(p * x), n, sum(q * x), m, bias, risk,
                                             sum((p * n + q * m) * x * x) / (n + m))
        FROM stretched GROUP BY histogram, n, m, bias, kind, risk
        UNION ALL
        SELECT histogram, pgfcm._drift_score(missing, baseline.all_rows, missing_rows / rows, rows, 0, chance)
        FROM expected JOIN totals USING (histogram) WHERE missing_rows / rows > missing
    )
    SELECT name, max(value), max(value) > 1 FROM expected JOIN scores USING (histogram)
    GROUP BY slot, name ORDER BY slot;
    PERFORM pgfcm._require_rows(subject.data, FOUND::int);
END
$$;
