-- A mixture with a Student kernel, whose covariances shrink toward the pooled one and toward its diagonal.
-- Far rows count for less.

CREATE OR REPLACE FUNCTION pgfcm._algorithm_robust_gmm(d int) RETURNS pgfcm._algorithm
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true AS ellipsoidal, 'softmax' AS rule, 'student' AS kernel, NULL::float8 AS default_m,
           4::float8 * (d + 10) AS robust_q, 'membership' AS stop, false AS streaming;
END;

CREATE OR REPLACE FUNCTION pgfcm._update_robust_gmm(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(moments[1].mean);
    total CONSTANT float8 := pgfcm._weight_of(moments);
    gamma CONSTANT float8 := 0.3 * d / (0.3 * d + total);
    pooled float8[] := pgfcm._times(0, moments[1].scatter);
    diagonal float8[] := pooled;
    shrunk float8[];
BEGIN
    FOR j IN 1..cardinality(moments) LOOP
        pooled := pgfcm._plus(pooled, 1 / total, moments[j].scatter);
    END LOOP;
    FOR l IN 1..d LOOP
        diagonal[pgfcm._diagonal(pooled, d, l)] := pooled[pgfcm._diagonal(pooled, d, l)];
    END LOOP;
    FOR j IN 1..cardinality(moments) LOOP
        shrunk := pgfcm._times((1 - gamma) / (moments[j].weight + 0.5 * d),
                               pgfcm._plus(moments[j].scatter, 0.5 * d, pooled));
        moments[j] := ROW(1, moments[j].mean, pgfcm._plus(shrunk, gamma, diagonal))::pgfcm._moments;
    END LOOP;
    RETURN ARRAY(SELECT pgfcm._ellipsoid_cluster(e, (pgfcm._degrees() + d) / 2, e.log_det / 2)
                 FROM pgfcm._ellipsoids(clustering, moments) AS e);
END
$$;
