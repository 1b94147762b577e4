-- The clusters in plain words, from the model alone.

-- How a cluster differs in one feature: deviation is in standard deviations, and value in the source's units.
CREATE OR REPLACE FUNCTION pgfcm._phrase(kind text, name text, deviation float8, value float8) RETURNS text
LANGUAGE sql STABLE
RETURN concat_ws(' ',
    CASE WHEN kind IN ('category', 'boolean') THEN
             CASE WHEN deviation > 0 THEN CASE WHEN value > 0.6 THEN 'mostly' ELSE 'often' END
                  WHEN value < 0.2 THEN 'rarely' ELSE 'less often' END
         ELSE concat(CASE WHEN abs(deviation) >= 2 THEN 'very ' END,
                     CASE WHEN kind IN ('timestamp', 'timestamptz')
                          THEN CASE WHEN deviation > 0 THEN 'late' ELSE 'early' END
                          ELSE CASE WHEN deviation > 0 THEN 'high' ELSE 'low' END END) END,
    name);

CREATE OR REPLACE FUNCTION pgfcm._clusters(model text)
RETURNS TABLE (cluster int, size bigint, share float8, centroid float8[], summary text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    fitted CONSTANT pgfcm._model := pgfcm._model_named(model);
    total CONSTANT float8 := (SELECT nullif(sum(s), 0) FROM unnest(fitted.sizes) AS s);
    overall CONSTANT pgfcm._moments := pgfcm._overall(fitted.moments);
    variances CONSTANT float8[] := pgfcm._variances(overall);
    kinds CONSTANT text[] := ARRAY(SELECT kind FROM unnest(fitted.features));
    names CONSTANT text[] := ARRAY(SELECT name FROM unnest(fitted.features));
    slots CONSTANT int[] := ARRAY(SELECT slot FROM unnest(fitted.features));
BEGIN
    FOR j IN 1..fitted.k LOOP
        cluster := j;
        size := fitted.sizes[j];
        share := size / total;
        centroid := pgfcm._to_source(fitted.features, fitted.transforms, fitted.metric, fitted.clusters[j].centroid);
        -- The three features that set the cluster apart most. A text column speaks through its most favored value.
        SELECT coalesce(string_agg(pgfcm._phrase(kinds[l], names[l], z, centroid[l]), ', '
                                   ORDER BY abs(z)::real DESC, l), 'near the average')
        INTO summary
        FROM (SELECT l, z
              FROM (SELECT DISTINCT ON (CASE kind WHEN 'category' THEN -slot ELSE l END) l::int, z
                    FROM unnest(fitted.clusters[j].centroid, overall.mean, variances, kinds, slots)
                             WITH ORDINALITY AS feature (value, mean, variance, kind, slot, l),
                         LATERAL (SELECT (value - mean) / nullif(sqrt(variance), 0)) AS deviation (z)
                    WHERE abs(z) >= 0.25 AND sqrt(variance) > 1e-12 * abs(mean)
                    ORDER BY CASE kind WHEN 'category' THEN -slot ELSE l END, z DESC) AS notable
              ORDER BY abs(z)::real DESC, l LIMIT 3) AS telling;
        RETURN NEXT;
    END LOOP;
END
$$;
