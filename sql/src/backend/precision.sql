-- How many digits each kind of arithmetic would lose on a clustering.

-- How many times the terms of an expanded square exceed the squared distance of a typical row, at worst: when they are
-- taken about the origin, and about the row's own centroid. That many times their rounding error is lost. Infinite if
-- it is unknown, or if magnitudes are extreme.
CREATE OR REPLACE FUNCTION pgfcm._cancellation(
    clustering pgfcm._clustering, OUT about_origin float8, OUT about_centroid float8)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    d CONSTANT int := pgfcm._d(clustering);
    finest CONSTANT float8 := 1e-6;  -- a variance that pgfcm._nudged_sql cannot disturb
    c pgfcm._cluster;
    own float8;
BEGIN
    about_origin := CASE WHEN clustering.spread BETWEEN 1e-12 AND 1e18 OR NOT pgfcm._is_round(clustering) THEN 0
                         ELSE 'Infinity'::float8 END;
    about_centroid := 1;
    FOREACH c IN ARRAY clustering.clusters LOOP
        IF about_origin = 'Infinity' OR NOT pgfcm._is_within(c.centroid, 1e9) THEN
            about_origin := 'Infinity';
        ELSIF c.whitener IS NULL AND pgfcm._is_spherical(clustering.metric) THEN
            about_origin := 1 / clustering.spread;
        ELSIF c.whitener IS NULL THEN
            about_origin := greatest(about_origin, pgfcm._dot(c.centroid, c.centroid) / clustering.spread);
        ELSE
            SELECT sum(p * variance), greatest(about_origin, sum(p * (x * x + finest + variance)))
            INTO own, about_origin
            FROM (SELECT p, x, c.covariance[pgfcm._diagonal(c.whitener, d, l::int)] AS variance
                  FROM unnest(pgfcm._precisions(c.whitener, d), c.centroid) WITH ORDINALITY AS feature (p, x, l)) AS f;
            about_centroid := greatest(about_centroid, own);
        END IF;
    END LOOP;
END
$$;

-- What keeps memberships and objectives within a tolerance. In float4: distances from differences, expanded squares
-- (of which sums about the origin are a kind), those with a Gaussian's bias in them, and sums about the centroids. In
-- float8: expanded squares. float4_rough says that the roots of distances in float4 are off by under 0.1.
CREATE OR REPLACE FUNCTION pgfcm._precise_enough(
    clustering pgfcm._clustering, tolerance float8, OUT float4_direct boolean, OUT float4_expanded boolean,
    OUT float4_folded boolean, OUT float4_centered boolean, OUT float4_rough boolean, OUT float8_expanded boolean)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    cancellation CONSTANT record := pgfcm._cancellation(clustering);
    is_round CONSTANT boolean := pgfcm._is_round(clustering);
    m CONSTANT float8 := coalesce(clustering.m, 1);
    p CONSTANT float8 := pgfcm._sharpness(clustering.m);
    -- A cost's error is multiplied by p on its way into a membership.
    rounding CONSTANT float8 := pgfcm._constant('float4_error')
                                * CASE clustering.rule WHEN 'softmax' THEN greatest(p, 1) ELSE 1 END;
    magnification CONSTANT float8 := CASE WHEN is_round THEN greatest(p / 2, 4) ELSE sqrt(pgfcm._d(clustering)) END;
    -- A round cluster's variances only describe it.
    leeway CONSTANT float8 := CASE WHEN is_round THEN 10 ELSE 1 END;
    -- Prices draw borders very near to rows, so they need every digit, except on the way there.
    is_priced CONSTANT boolean := is_round AND pgfcm._has_costs(clustering)
                                  AND tolerance < pgfcm._constant('start_tolerance');
BEGIN
    -- A large m makes all weights too small for float4, and a row on a centroid too sensitive for expanded squares.
    float4_direct := rounding * magnification * (1 + sqrt(cancellation.about_origin)) <= tolerance
                     AND m <= 3 AND NOT is_priced;
    float4_expanded := rounding * cancellation.about_origin <= leeway * tolerance;
    IF clustering.kernel = 'gaussian' THEN
        float4_folded := rounding * (cancellation.about_origin
                                     + (SELECT max(abs(bias) / gain) FROM unnest(clustering.clusters))) <= tolerance;
    END IF;
    float4_centered := rounding * cancellation.about_centroid <= tolerance;
    float4_rough := pgfcm._constant('float4_error') * magnification * sqrt(cancellation.about_origin) <= 0.1;
    float8_expanded := cancellation.about_origin <= pgfcm._constant('max_cancellation') AND m <= 2 AND NOT is_priced;
END
$$;

-- The data, with a looser tolerance if that allows ellipsoids quicker arithmetic than its own does. A huge model does
-- better with float4_bounds.
CREATE OR REPLACE FUNCTION pgfcm._loosened(data pgfcm._data, clustering pgfcm._clustering, tolerance float8)
RETURNS pgfcm._data
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    strictly record;
    loosely record;
BEGIN
    tolerance := least(tolerance, pgfcm._constant('start_tolerance'));
    IF pgfcm._is_round(clustering) OR data.vector_schema IS NULL OR tolerance <= data.tolerance
       OR pgfcm._is_huge(clustering)
    THEN
        RETURN data;
    END IF;
    strictly := pgfcm._precise_enough(clustering, data.tolerance);
    IF strictly.float4_direct AND strictly.float4_expanded THEN
        RETURN data;
    END IF;
    loosely := pgfcm._precise_enough(clustering, tolerance);
    IF loosely.float4_direct AND (loosely.float4_expanded OR NOT (strictly.float4_direct AND strictly.float4_centered))
    THEN
        data.tolerance := tolerance;
    END IF;
    RETURN data;
END
$$;

-- The least squared distance to an ellipsoid whose root keeps five digits, if it is an expanded square in float4.
CREATE OR REPLACE FUNCTION pgfcm._least_expanded_q(clustering pgfcm._clustering) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    roundings CONSTANT int := 4;  -- of a coefficient, two features, and the sum
    root_error CONSTANT float8 := 1e-5;
BEGIN
    RETURN greatest(2, roundings * pgfcm._constant('float4_error') * (pgfcm._cancellation(clustering)).about_origin
                       / (2 * root_error));
END
$$;

-- Whether a round cluster is so tight beside the others that its rows may lie right on its centroid.
CREATE OR REPLACE FUNCTION pgfcm._has_point_mass(clustering pgfcm._clustering) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    tight CONSTANT float8 := 1e-3;  -- of the mean squared distance
BEGIN
    RETURN pgfcm._is_round(clustering) AND EXISTS (
        SELECT FROM generate_series(1, pgfcm._k(clustering)) AS j
        WHERE pgfcm._total_variance(clustering.moments[j]) < tight * clustering.spread);
END
$$;
