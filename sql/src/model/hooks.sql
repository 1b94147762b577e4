-- An algorithm NAME is one file in this folder, with two functions:
--
--   _algorithm_NAME(d)            its rules: see the type pgfcm._algorithm
--   _update_NAME(model, moments)  the clusters that follow from their moments
--
-- It may add _steer_NAME, a centroid step of its own for learning online.

CREATE OR REPLACE FUNCTION pgfcm._algorithms() RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT substr(proname, 12) FROM pg_proc
             WHERE proname >= '_algorithm_' AND proname < '_algorithm`' AND pronamespace = 'pgfcm'::regnamespace
             ORDER BY 1);

CREATE OR REPLACE FUNCTION pgfcm._rules(algorithm text, d int) RETURNS pgfcm._algorithm
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rules pgfcm._algorithm;
BEGIN
    EXECUTE format('SELECT * FROM pgfcm.%I($1)', '_algorithm_' || algorithm) INTO rules USING d;
    RETURN rules;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._rules(model pgfcm._model) RETURNS pgfcm._algorithm
LANGUAGE sql STABLE
RETURN pgfcm._rules((model).algorithm, cardinality((model).features));

CREATE OR REPLACE FUNCTION pgfcm._update(model pgfcm._model, moments pgfcm._moments[]) RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    clusters pgfcm._cluster[];
BEGIN
    EXECUTE format('SELECT pgfcm.%I($1, $2)', '_update_' || model.algorithm) INTO clusters USING model, moments;
    RETURN clusters;
END
$$;

-- The same model under another algorithm, with that one's default m.
CREATE OR REPLACE FUNCTION pgfcm._with_algorithm(model pgfcm._model, algorithm text, covariance text = 'full')
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rules CONSTANT pgfcm._algorithm := pgfcm._rules(algorithm, cardinality(model.features));
BEGIN
    model.algorithm := algorithm;
    model.rule := rules.rule;
    model.kernel := rules.kernel;
    model.covariance := CASE WHEN rules.ellipsoidal THEN covariance END;
    model.m := rules.default_m;
    model.objective := NULL;
    RETURN model;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._round(centroid float8[], metric text = 'euclidean') RETURNS pgfcm._cluster
LANGUAGE sql IMMUTABLE
RETURN ROW(CASE metric WHEN 'cosine' THEN coalesce(pgfcm._normalize(centroid), centroid) ELSE centroid END,
           NULL, NULL, NULL, NULL, NULL)::pgfcm._cluster;

-- The update of every round algorithm.
CREATE OR REPLACE FUNCTION pgfcm._means(model pgfcm._model, moments pgfcm._moments[]) RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    clusters pgfcm._cluster[];
BEGIN
    FOR j IN 1..cardinality(moments) LOOP
        clusters[j] := pgfcm._round(moments[j].mean, model.metric);
    END LOOP;
    RETURN clusters;
END
$$;

-- What the ellipsoidal updates build on: each cluster's covariance with its floor, and its share of the weight.
-- log_det is in scaled units.
CREATE OR REPLACE FUNCTION pgfcm._ellipsoids(model pgfcm._model, moments pgfcm._moments[])
RETURNS SETOF pgfcm._ellipsoid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(model.features);
    floors CONSTANT float8[] := ARRAY(
        SELECT 1e-6 * coalesce(nullif(variance, 0), least(greatest(1 / model.unit, 1e-20), 1e20) ^ 2)
        FROM unnest(model.features));
    total CONSTANT float8 := (SELECT sum(weight) FROM unnest(moments));
    covariance float8[];
    whitener float8[];
    i int;
BEGIN
    FOR j IN 1..cardinality(moments) LOOP
        covariance := pgfcm._times(coalesce(1 / nullif(moments[j].weight, 0), 0), moments[j].scatter);
        FOR l IN 1..d LOOP
            i := pgfcm._diagonal(covariance, d, l);
            covariance[i] := covariance[i] + floors[l];
        END LOOP;
        whitener := pgfcm._whitener(covariance, floors);
        RETURN NEXT ROW(j, moments[j].mean, covariance, whitener, pgfcm._log_det(whitener, d) + 2 * d * ln(model.unit),
                        greatest(moments[j].weight / total, 1e-300))::pgfcm._ellipsoid;
    END LOOP;
END
$$;

-- An ellipsoid whose cost is bias + gain * q, or bias + gain * ln(1 + q / 15) under the Student kernel.
CREATE OR REPLACE FUNCTION pgfcm._priced(e pgfcm._ellipsoid, gain float8, bias float8) RETURNS pgfcm._cluster
LANGUAGE sql IMMUTABLE
RETURN ROW((e).centroid, (e).covariance, (e).whitener, pgfcm._apply((e).whitener, (e).centroid), gain, bias)
       ::pgfcm._cluster;
