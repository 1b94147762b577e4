-- Gath and Geva: fuzzy c-means on G = det^(1/2) exp(q / 2) / share, where q is the squared Mahalanobis distance and
-- det the covariance's determinant. A cost is ln G.

CREATE OR REPLACE FUNCTION pgfcm._algorithm_gath_geva(d int) RETURNS pgfcm._algorithm
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true AS ellipsoidal, 'softmax' AS rule, 'gaussian' AS kernel, 2::float8 AS default_m,
           NULL::float8 AS robust_q, 'membership' AS stop, false AS streaming;
END;

CREATE OR REPLACE FUNCTION pgfcm._update_gath_geva(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT pgfcm._ellipsoid_cluster(e, 0.5, e.log_det / 2 - ln(e.share))
                 FROM pgfcm._ellipsoids(clustering, moments) AS e);
END
$$;
