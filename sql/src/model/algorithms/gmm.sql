-- A Gaussian mixture by expectation-maximization. A cost is the negative logarithm of share times density.

CREATE OR REPLACE FUNCTION pgfcm._algorithm_gmm(d int) RETURNS pgfcm._algorithm
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true AS ellipsoidal, 'softmax' AS rule, 'gaussian' AS kernel, NULL::float8 AS default_m,
           NULL::float8 AS robust_q, 'mean' AS stop, false AS streaming;
END;

CREATE OR REPLACE FUNCTION pgfcm._update_gmm(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(moments[1].mean);
BEGIN
    RETURN ARRAY(SELECT pgfcm._ellipsoid_cluster(e, 0.5, (e.log_det + d * ln(2 * pi())) / 2 - ln(e.share))
                 FROM pgfcm._ellipsoids(clustering, moments) AS e);
END
$$;
