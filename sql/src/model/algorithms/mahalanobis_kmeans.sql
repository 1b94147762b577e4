-- K-means by the least squared Mahalanobis distance plus log det. Without the determinant, the widest cluster would
-- take every row.

CREATE OR REPLACE FUNCTION pgfcm._algorithm_mahalanobis_kmeans(d int) RETURNS pgfcm._algorithm
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true AS ellipsoidal, 'nearest' AS rule, 'gaussian' AS kernel, NULL::float8 AS default_m,
           NULL::float8 AS robust_q, 'mean' AS stop, false AS streaming;
END;

CREATE OR REPLACE FUNCTION pgfcm._update_mahalanobis_kmeans(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT pgfcm._ellipsoid_cluster(e, 1, e.log_det)
                 FROM pgfcm._ellipsoids(clustering, moments) AS e);
END
$$;
