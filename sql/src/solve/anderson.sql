-- Anderson acceleration: the mix of the last few results whose residuals cancel best.

-- A model as a point: its centroids or, for ellipsoids, each one's share, mean and covariance.
CREATE OR REPLACE FUNCTION pgfcm._coordinates(model pgfcm._model) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    coordinates float8[];
    moments pgfcm._moments;
BEGIN
    FOR j IN 1..model.k LOOP
        IF model.covariance IS NULL THEN
            coordinates := coordinates || model.clusters[j].centroid;
        ELSE
            moments := model.moments[j];
            coordinates := coordinates || moments.weight / model.weight || moments.mean
                           || pgfcm._times(1 / greatest(moments.weight, 1e-30), moments.scatter);
        END IF;
    END LOOP;
    RETURN ARRAY(SELECT pgfcm._flush(c) FROM unnest(coordinates) AS c);
END
$$;

-- The model at a point; unchanged if an ellipsoid would lose most of its weight or its volume there.
CREATE OR REPLACE FUNCTION pgfcm._at_coordinates(model pgfcm._model, coordinates float8[]) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(model.features);
    stride CONSTANT int := cardinality(coordinates) / model.k;
    part float8[];
    moments pgfcm._moments[];
    clusters pgfcm._cluster[];
BEGIN
    FOR j IN 1..model.k LOOP
        part := coordinates[(j - 1) * stride + 1:j * stride];
        IF model.covariance IS NULL THEN
            clusters[j] := pgfcm._round(part, model.metric);
        ELSIF part[1] * model.weight <= model.moments[j].weight / 2 THEN
            RETURN model;
        ELSE
            moments[j] := ROW(part[1] * model.weight, part[2:d + 1],
                              pgfcm._times(part[1] * model.weight, part[d + 2:]))::pgfcm._moments;
        END IF;
    END LOOP;
    IF model.covariance IS NOT NULL THEN
        clusters := pgfcm._update(model, moments);
        FOR j IN 1..model.k LOOP
            IF abs(pgfcm._log_det(clusters[j].whitener, d) - pgfcm._log_det(model.clusters[j].whitener, d)) > 1 THEN
                RETURN model;
            END IF;
        END LOOP;
        model.moments := moments;
    END IF;
    model.clusters := clusters;
    RETURN model;
END
$$;

-- pgvector's passes are so quick that mixing many long centroids can take longer than the passes that it saves.
CREATE OR REPLACE FUNCTION pgfcm._repays_mixing(model pgfcm._model, data pgfcm._data, level float8) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (data).vector_schema IS NULL OR pgfcm._level_size(data, level) >= 400 * (model).k OR (model).k <= 10;

-- Takes the step from model to next, and the memory of earlier ones: the last step itself, then the differences
-- between steps, newest first. Gives the model to try instead of next.
CREATE OR REPLACE FUNCTION pgfcm._anderson(model pgfcm._model, INOUT next pgfcm._model, INOUT memory pgfcm._secant[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    result CONSTANT float8[] := pgfcm._coordinates(next);
    residual CONSTANT float8[] := pgfcm._plus(result, -1, pgfcm._coordinates(model));
    difference float8[] := pgfcm._plus(residual, -1, memory[1].residual);
    secants pgfcm._secant[] := memory[2:CASE WHEN cardinality(result) > 2000 THEN 4 ELSE 8 END];
    scale float8;
    gram float8[] := '{}';
    mix float8[];
    whitener float8[];
    leap float8[];
BEGIN
    IF difference IS NOT NULL THEN
        scale := 1 / greatest(sqrt(pgfcm._dot(difference, difference)), 1e-30);
        difference := pgfcm._times(scale, difference);
        secants := ROW(difference, pgfcm._times(scale, pgfcm._plus(result, -1, memory[1].result)),
                       1::float8 || ARRAY(SELECT pgfcm._dot(difference, older.residual) FROM unnest(secants) AS older)
                      )::pgfcm._secant || secants;
    END IF;
    memory := ROW(residual, result, NULL)::pgfcm._secant || secants;
    IF difference IS NULL THEN
        RETURN;
    END IF;

    -- Least squares by the normal equations, with a ridge against secants that are nearly parallel.
    FOR t IN 1..cardinality(secants) LOOP
        FOR l IN 1..t LOOP
            gram := gram || secants[l].products[t - l + 1] + CASE l WHEN t THEN 1e-6 ELSE 0 END;
        END LOOP;
        mix[t] := pgfcm._dot(secants[t].residual, residual);
    END LOOP;
    whitener := pgfcm._whitener(gram, array_fill(1e-6::float8, ARRAY[cardinality(secants)]));
    mix := pgfcm._apply_transposed(whitener, pgfcm._apply(whitener, mix));
    leap := pgfcm._times(-mix[1], secants[1].result);
    FOR t IN 2..cardinality(secants) LOOP
        leap := pgfcm._plus(leap, -mix[t], secants[t].result);
    END LOOP;
    -- A leap against the step aims at a saddle that the iteration is leaving. Go the other way.
    next := pgfcm._at_coordinates(next, pgfcm._plus(
        result, CASE WHEN pgfcm._dot(leap, residual) + pgfcm._dot(residual, residual) < 0 THEN -1 ELSE 1 END, leap));
END
$$;
