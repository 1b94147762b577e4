-- Gustafson and Kessel: fuzzy c-means on det^(1/d) times the squared Mahalanobis distance, so that every cluster has
-- the same volume.

CREATE OR REPLACE FUNCTION pgfcm._algorithm_gustafson_kessel(d int) RETURNS pgfcm._algorithm
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true AS ellipsoidal, 'ratio' AS rule, 'distance' AS kernel, least(2, 1 + 4::float8 / d) AS default_m,
           NULL::float8 AS robust_q, 'membership' AS stop, false AS streaming;
END;

CREATE OR REPLACE FUNCTION pgfcm._update_gustafson_kessel(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(moments[1].mean);
BEGIN
    RETURN ARRAY(SELECT pgfcm._ellipsoid_cluster(e, exp(e.log_det / d - 2 * ln(clustering.unit)), 0)
                 FROM pgfcm._ellipsoids(clustering, moments) AS e);
END
$$;
