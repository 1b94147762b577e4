-- Anderson acceleration: the mix of the last few results whose residuals cancel best.

-- A clustering as a point: its centroids or, for ellipsoids, each one's share, mean and covariance.
CREATE OR REPLACE FUNCTION pgfcm._coordinates(clustering pgfcm._clustering) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    total CONSTANT float8 := pgfcm._weight_of(clustering.moments);
BEGIN
    IF pgfcm._is_round(clustering) THEN
        RETURN (SELECT pgfcm._flattened(array_agg(centroid)) FROM unnest(clustering.clusters));
    END IF;
    RETURN ARRAY(SELECT pgfcm._flush(c) FROM (
        SELECT unnest(weight / total || mean || pgfcm._times(1 / greatest(weight, 1e-30), scatter)) AS c
        FROM unnest(clustering.moments)) AS all_of);
END
$$;

-- The clustering at a point; unchanged if an ellipsoid would lose most of its weight or its volume there.
CREATE OR REPLACE FUNCTION pgfcm._at_coordinates(clustering pgfcm._clustering, coordinates float8[])
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(clustering);
    d CONSTANT int := pgfcm._d(clustering);
    size CONSTANT int := cardinality(coordinates) / k;
    total CONSTANT float8 := pgfcm._weight_of(clustering.moments);
    moments pgfcm._moments[] := clustering.moments;
    part float8[];
    moved pgfcm._clustering;
BEGIN
    FOR j IN 1..k LOOP
        part := coordinates[(j - 1) * size + 1:j * size];
        IF pgfcm._is_round(clustering) THEN
            moments[j].mean := part;
        ELSIF part[1] * total <= moments[j].weight / 2 THEN
            RETURN clustering;
        ELSE
            moments[j] := ROW(part[1] * total, part[2:d + 1],
                              pgfcm._times(part[1] * total, part[d + 2:]))::pgfcm._moments;
        END IF;
    END LOOP;
    moved := pgfcm._update(clustering, moments);
    FOR j IN 1..k LOOP
        IF abs(pgfcm._log_det(moved.clusters[j].whitener, d) - pgfcm._log_det(clustering.clusters[j].whitener, d)) > 1
        THEN
            RETURN clustering;
        END IF;
    END LOOP;
    RETURN moved;
END
$$;

-- Mixing many long centroids can take longer than the passes over a few rows that it saves K-means.
CREATE OR REPLACE FUNCTION pgfcm._repays_mixing(clustering pgfcm._clustering, data pgfcm._data) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (clustering).rule <> 'nearest' OR pgfcm._size(data) >= pgfcm._k(clustering) * least(pgfcm._d(clustering), 400);

-- How much of each secant cancels the residual best: least squares by the normal equations, on secants of length 1.
CREATE OR REPLACE FUNCTION pgfcm._anderson_mix(secants pgfcm._secant[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    ridge CONSTANT float8 := 1e-6;  -- against secants that are nearly parallel
    count CONSTANT int := cardinality(secants);
    lengths CONSTANT float8[] := ARRAY(SELECT greatest(sqrt(products[1]), 1e-30) FROM unnest(secants));
    gram float8[] := '{}';
    mix float8[];
    whitener float8[];
BEGIN
    FOR t IN 1..count LOOP
        FOR l IN 1..t LOOP
            gram := gram || secants[l].products[t - l + 1] / lengths[l] / lengths[t]
                            + CASE l WHEN t THEN ridge ELSE 0 END;
        END LOOP;
        mix[t] := secants[t].along / lengths[t];
    END LOOP;
    whitener := pgfcm._whitener(gram, array_fill(ridge, ARRAY[count]));
    mix := pgfcm._apply_transposed(whitener, pgfcm._apply(whitener, mix));
    RETURN ARRAY(SELECT share / length FROM unnest(mix, lengths) AS secant (share, length));
END
$$;

-- Evenly spaced coordinates. Far fewer than all are plenty to find a mix of eight results.
CREATE OR REPLACE FUNCTION pgfcm._sketch(coordinates float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    enough CONSTANT int := 1500;
    spacing CONSTANT float8 := cardinality(coordinates) / (enough + 0.5);
BEGIN
    RETURN CASE WHEN spacing < 2 THEN coordinates
                ELSE ARRAY(SELECT coordinates[ceil(generate_series(1, enough) * spacing)]) END;
END
$$;

-- Takes the step from a clustering to next, and the secants of earlier ones: the last step itself, then the differences
-- between steps, newest first. Gives the clustering to try instead of next.
CREATE OR REPLACE FUNCTION pgfcm._anderson(
    clustering pgfcm._clustering, INOUT next pgfcm._clustering, INOUT secants pgfcm._secant[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    result CONSTANT float8[] := pgfcm._coordinates(next);
    start CONSTANT float8[] := pgfcm._sketch(pgfcm._coordinates(clustering));
    residual CONSTANT float8[] := pgfcm._plus(pgfcm._sketch(result), -1, start);
    depth CONSTANT int := CASE WHEN cardinality(result) > 2000 THEN 4 ELSE 8 END;
    recent pgfcm._secant[] := secants[2:depth];
    newest pgfcm._secant := secants[1];
    mix float8[];
    jumped float8[];
BEGIN
    IF newest.residual IS NOT NULL THEN
        newest.residual := pgfcm._plus(residual, -1, newest.residual);
        newest.along := pgfcm._dot(newest.residual, residual);
        newest.products := ARRAY[pgfcm._dot(newest.residual, newest.residual)];
        FOR t IN 1..coalesce(cardinality(recent), 0) LOOP
            newest.products := newest.products || pgfcm._dot(newest.residual, recent[t].residual);
            recent[t].along := recent[t].along + newest.products[t + 1];
        END LOOP;
        recent := newest || recent;
        mix := pgfcm._anderson_mix(recent);
        -- Taking away some of a secant moves that much weight from one result to the one before.
        jumped := pgfcm._weighted_sum(ROW(0, 1 - mix[1], result)::pgfcm._point || ARRAY(
            SELECT ROW(t, mix[t] - coalesce(mix[t + 1], 0), recent[t].result)::pgfcm._point
            FROM generate_subscripts(recent, 1) AS t));
        -- A jump against the step aims at a saddle that the iteration is leaving. Go the other way.
        IF pgfcm._dot(residual, pgfcm._plus(pgfcm._sketch(jumped), -1, start)) < 0 THEN
            jumped := pgfcm._weighted_sum(ARRAY[ROW(0, 2, result), ROW(0, -1, jumped)]::pgfcm._point[]);
        END IF;
        next := pgfcm._at_coordinates(next, jumped);
    END IF;
    secants := ROW(residual, result, NULL, NULL)::pgfcm._secant || recent;
END
$$;
