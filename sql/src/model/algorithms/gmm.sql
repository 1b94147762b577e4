-- A Gaussian mixture by expectation-maximization. A cost is the negative logarithm of share times density.

CREATE OR REPLACE FUNCTION pgfcm._algorithm_gmm(d int) RETURNS pgfcm._algorithm
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true AS ellipsoidal, 'softmax' AS rule, 'gaussian' AS kernel, NULL::float8 AS default_m,
           NULL AS damping, 'mean' AS stop, false AS streaming;
END;

CREATE OR REPLACE FUNCTION pgfcm._update_gmm(model pgfcm._model, moments pgfcm._moments[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(model.features);
BEGIN
    RETURN ARRAY(SELECT pgfcm._priced(e, 0.5, (e.log_det + d * ln(2 * pi())) / 2 - ln(e.share))
                 FROM pgfcm._ellipsoids(model, moments) AS e);
END
$$;
