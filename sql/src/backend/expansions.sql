-- Squared distances as polynomials in x. They take half the work of differences, but their terms cancel.

-- With z = (x, 1), an ellipsoid's squared distance is zᵀ P z. This is P, as a lower triangle. It begins with the
-- inverse of the covariance.
CREATE OR REPLACE FUNCTION pgfcm._quadric(cluster pgfcm._cluster, inverse float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN inverse || pgfcm._times(-1, pgfcm._apply_transposed((cluster).whitener, (cluster).shift))
       || pgfcm._dot((cluster).shift, (cluster).shift);

-- Each cluster's coefficients, if the plan expands squares.
--
--   round:            -2c, and then |c|²
--   scalar ellipsoid: P
--   vector ellipsoid: P in the order of pgfcm._lift, with the gain and the bias in it if the plan folds those in
CREATE OR REPLACE FUNCTION pgfcm._expansions(plan pgfcm._plan, clusters pgfcm._cluster[]) RETURNS pgfcm._point[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(clusters[1].centroid);
    inverses pgfcm._point[];
BEGIN
    IF plan.distances NOT IN ('expanded', 'folded') THEN
        RETURN NULL;
    ELSIF clusters[1].whitener IS NULL THEN
        RETURN ARRAY(SELECT pgfcm._as_point(pgfcm._times(-2, centroid) || pgfcm._dot(centroid, centroid))
                     FROM unnest(clusters));
    END IF;
    inverses := pgfcm._grams(ARRAY(SELECT pgfcm._as_point(whitener) FROM unnest(clusters)), d, plan.vector_schema);
    RETURN ARRAY(
        SELECT pgfcm._as_point(CASE
            WHEN plan.backend = 'scalar' THEN pgfcm._horner_coefficients(quadric, d + 1)
            WHEN plan.distances = 'folded'
                THEN pgfcm._lifted_coefficients(quadric, d + 1, clusters[j].gain, clusters[j].bias)
            ELSE pgfcm._lifted_coefficients(quadric, d + 1, 1, 0) END)
        FROM generate_subscripts(clusters, 1) AS j, pgfcm._quadric(clusters[j], inverses[j].x) AS quadric);
END
$$;

-- The squared distance to a row's own cluster j, from its folded cost. All Gaussians have the same gain.
CREATE OR REPLACE FUNCTION pgfcm._unfolded_sql(plan pgfcm._plan, clusters pgfcm._cluster[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN format(
        'abs(best - (%s)[j]) / %s',
        pgfcm._array_sql(plan, 'ARRAY(SELECT bias FROM unnest(clusters))', ARRAY(SELECT bias FROM unnest(clusters))),
        pgfcm._literal(clusters[1].gain));
END
$$;
