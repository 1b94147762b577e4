-- Clustering inside a query.

CREATE OR REPLACE FUNCTION pgfcm.fit_predict(
    keys anyarray, features float8[], k int, algorithm text = 'fcm',
    m float8 = NULL, eps float8 = 1e-4, max_iter int = 300,
    scale text = 'auto', missing text = 'skip', weights float8[] = NULL, metric text = NULL, covariance text = 'full',
    init text = 'auto', centroids float8[] = NULL, seed int = 0, method text = 'auto',
    log int[] = NULL, min_size float8 = NULL, max_size float8 = NULL)
RETURNS TABLE (key anyelement, cluster int, membership float8, memberships float8[], distance float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options pgfcm._options;
    placements pgfcm._placement[];
BEGIN
    SELECT k, algorithm, m, eps, max_iter, scale, missing, metric, covariance, init, centroids, seed, method
    INTO options.k, options.algorithm, options.m, options.eps, options.max_iter, options.scale, options.missing,
         options.metric, options.covariance, options.init, options.centroids, options.seed, options.method;
    options.log := CASE WHEN log IS NOT NULL THEN ARRAY(SELECT pgfcm._given_name(l) FROM unnest(log) AS l) END;
    options.min_size := min_size;
    options.max_size := max_size;
    placements := pgfcm._fit_predict(keys::text[], pg_typeof(key), features, weights, options);
    RETURN QUERY SELECT placed.key, (placement).*
                 FROM (SELECT unnest(keys) AS key, unnest(placements) AS placement) AS placed;
END
$$;
COMMENT ON FUNCTION pgfcm.fit_predict IS 'Clusters rows that are given as arrays, and returns each one''s results';
