-- The clusters in plain words, from the model alone.

-- An array this long is taken for an embedding, as is every vector and whatever is compared by its direction.
CREATE OR REPLACE FUNCTION pgfcm._is_embedding(kind text, length int, metric text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN length IS NOT NULL AND (kind = 'vector' OR pgfcm._compares_directions(metric) OR length >= 64);

-- The values of a feature that has only two, such as 0 and 1, 1 and 2, or -1 and 1; else NULL. No other whole
-- numbers have the variance (mean - low) * (high - mean).
CREATE OR REPLACE FUNCTION pgfcm._two_values(feature pgfcm._feature, OUT low float8, OUT high float8)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    mean CONSTANT float8 := feature.origin + feature.mean / feature.factor;
    deviation CONSTANT float8 := sqrt(feature.variance) / feature.factor;
BEGIN
    SELECT a, b INTO low, high FROM (VALUES (floor(mean), floor(mean) + 1), (-1, 1)) AS ends (a, b)
    WHERE CASE WHEN mean > a AND mean < b AND feature.kind IN ('number', 'real')
               THEN abs(sqrt((mean - a) * (b - mean)) - deviation) < 1e-7 * deviation END;
END
$$;

-- How a cluster differs in the share of its rows that have something.
CREATE OR REPLACE FUNCTION pgfcm._share_phrase(name text, deviation float8, share float8) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN deviation > 0
                THEN CASE WHEN share > 0.6 THEN 'mostly' WHEN share > 0.3 THEN 'often' ELSE 'more often' END
            WHEN share < 0.2 THEN 'rarely'
            ELSE 'less often' END || ' ' || name;

-- How a cluster differs in one feature: deviation is in standard deviations, and value in the source's units.
CREATE OR REPLACE FUNCTION pgfcm._phrase(feature pgfcm._feature, deviation float8, value float8) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    ends CONSTANT record := pgfcm._two_values(feature);
    high_share CONSTANT float8 := (value - ends.low) / (ends.high - ends.low);
BEGIN
    RETURN CASE
        WHEN feature.kind IN ('category', 'boolean') OR ends.low = 0
            THEN pgfcm._share_phrase(feature.name, deviation, value)
        WHEN ends.low IS NOT NULL AND deviation > 0
            THEN pgfcm._share_phrase(format('%s=%s', feature.name, ends.high), deviation, high_share)
        WHEN ends.low IS NOT NULL
            THEN pgfcm._share_phrase(format('%s=%s', feature.name, ends.low), -deviation, 1 - high_share)
        WHEN feature.kind IN ('timestamp', 'timestamptz')
            THEN format('%s around %s', feature.name,
                        pgfcm._value_words(feature.kind, value, sqrt(feature.variance) / feature.factor))
        ELSE concat_ws(' ', CASE WHEN abs(deviation) >= 2 THEN 'very' END,
                       CASE WHEN deviation > 0 THEN 'high' ELSE 'low' END, feature.name) END;
END
$$;

-- For each cluster and feature, the weight of the clusters whose centroid is lower, less that of the higher ones.
CREATE OR REPLACE FUNCTION pgfcm._standings(clusters pgfcm._cluster[], moments pgfcm._moments[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(
    SELECT array_agg(standing ORDER BY l)
    FROM (SELECT j, l, sum(weight) OVER (PARTITION BY l ORDER BY value)
                       - sum(weight) OVER (PARTITION BY l ORDER BY value DESC) AS standing
          FROM (SELECT ordinality AS j, centroid FROM unnest(clusters) WITH ORDINALITY) AS c
          JOIN (SELECT ordinality AS j, weight FROM unnest(moments) WITH ORDINALITY) AS m USING (j),
               unnest(centroid) WITH ORDINALITY AS coordinate (value, l)) AS ranked
    GROUP BY j ORDER BY j);

CREATE OR REPLACE FUNCTION pgfcm._clusters(model text)
RETURNS TABLE (cluster int, size bigint, share float8, centroid float8[], summary text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    fitted CONSTANT pgfcm._model := pgfcm._model_named(model);
    features CONSTANT pgfcm._feature[] := pgfcm._untransformed_features(pgfcm._space_of(fitted));
    total CONSTANT float8 := (SELECT nullif(sum(s), 0) FROM unnest(fitted.sizes) AS s);
    overall CONSTANT pgfcm._moments := pgfcm._overall(fitted.moments);
    variances CONSTANT float8[] := pgfcm._variances(overall);
    kinds CONSTANT text[] := ARRAY(SELECT kind FROM unnest(features));
    slots CONSTANT int[] := ARRAY(SELECT slot FROM unnest(features));
    -- In a skewed feature even a middling cluster is far below the mean, and must not be called low.
    standings CONSTANT float8[] := pgfcm._standings(fitted.clusters, fitted.moments);
    -- An embedding's dimensions tell a person nothing.
    embeddings CONSTANT int[] := ARRAY(SELECT slot FROM pgfcm._feature_columns(features)
                                       WHERE pgfcm._is_embedding(kind, d, fitted.metric));
BEGIN
    FOR j IN 1..fitted.k LOOP
        cluster := j;
        size := fitted.sizes[j];
        share := size / total;
        centroid := pgfcm._to_source(fitted.features, fitted.transforms, fitted.metric, fitted.clusters[j].centroid);
        IF pgfcm._is_globe(fitted.metric) THEN
            summary := 'around ' || pgfcm._globe_words(features, fitted.clusters[j].centroid);
            RETURN NEXT;
            CONTINUE;
        END IF;
        -- The three features that set the cluster apart most. A text column speaks through its most favored value.
        SELECT coalesce(string_agg(pgfcm._phrase(features[l], z, centroid[l]), ', ' ORDER BY abs(z)::real DESC, l),
                        CASE embeddings WHEN '{}' THEN 'near the average' ELSE format('cluster %s', j) END)
        INTO summary
        FROM (SELECT l, z
              FROM (SELECT DISTINCT ON (CASE kind WHEN 'category' THEN -slot ELSE l END) l::int, z
                    FROM unnest(fitted.clusters[j].centroid, overall.mean, variances, kinds, slots)
                             WITH ORDINALITY AS feature (value, mean, variance, kind, slot, l),
                         LATERAL (SELECT (value - mean) / nullif(sqrt(variance), 0)) AS deviation (z)
                    WHERE abs(z) >= 0.25 AND sqrt(variance) > 1e-12 * abs(mean) AND slot <> ALL (embeddings)
                      AND z * standings[j][l::int] > 0
                    ORDER BY CASE kind WHEN 'category' THEN -slot ELSE l END, z DESC) AS notable
              ORDER BY abs(z)::real DESC, l LIMIT 3) AS telling;
        RETURN NEXT;
    END LOOP;
END
$$;
