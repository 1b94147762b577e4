-- Squared distances as polynomials in x. They take half the work of differences, but their terms cancel.

-- With z = (x, 1), an ellipsoid's squared distance is zᵀ P z. This is P, as a lower triangle.
CREATE OR REPLACE FUNCTION pgfcm._quadric(cluster pgfcm._cluster) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    d CONSTANT int := cardinality(cluster.centroid);
    whitener CONSTANT float8[] := cluster.whitener;
    quadric float8[] := array_fill(0::float8, ARRAY[d * (d + 1) / 2]);
    whitener_row float8[];
    factor float8;
    i int;
BEGIN
    FOR r IN 1..d LOOP
        whitener_row := whitener[r * (r - 1) / 2 + 1:r * (r + 1) / 2];
        FOR t IN 1..r LOOP
            factor := whitener_row[t];
            i := t * (t - 1) / 2;
            FOR l IN 1..t LOOP
                quadric[i + l] := quadric[i + l] + factor * whitener_row[l];
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN quadric || pgfcm._times(-1, pgfcm._apply_transposed(whitener, cluster.shift))
           || pgfcm._dot(cluster.shift, cluster.shift);
END
$$;

-- Each cluster's coefficients, if the plan expands squares.
--
--   round:            -2c, and then |c|²
--   scalar ellipsoid: P
--   vector ellipsoid: P in the order of pgfcm._lift
CREATE OR REPLACE FUNCTION pgfcm._expansions(plan pgfcm._plan, clusters pgfcm._cluster[]) RETURNS pgfcm._point[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c pgfcm._cluster;
    coefficients float8[];
    expansions pgfcm._point[];
BEGIN
    IF plan.distances <> 'expanded' THEN
        RETURN NULL;
    END IF;
    FOREACH c IN ARRAY clusters LOOP
        IF c.whitener IS NULL THEN
            coefficients := pgfcm._times(-2, c.centroid) || pgfcm._dot(c.centroid, c.centroid);
        ELSIF plan.backend = 'vector' THEN
            coefficients := pgfcm._lifted_coefficients(pgfcm._quadric(c), cardinality(c.centroid) + 1);
        ELSE
            coefficients := pgfcm._horner_coefficients(pgfcm._quadric(c), cardinality(c.centroid) + 1);
        END IF;
        expansions := expansions || ROW(NULL, NULL, coefficients)::pgfcm._point;
    END LOOP;
    RETURN expansions;
END
$$;
