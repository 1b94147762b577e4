-- An algorithm NAME is one file in the folder algorithms, with two functions:
--
--   _algorithm_NAME(d)                  its rules: see the type pgfcm._algorithm
--   _update_NAME(clustering, moments)   the clusters that follow from their moments
--
-- It may add a centroid step of its own for learning online:
--
--   _steer_NAME(clustering, seen, merged)   the merged moments with other means, where the clustering is that from
--                                           before a batch, and seen are the batch's own moments

CREATE OR REPLACE FUNCTION pgfcm._algorithms() RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT substr(proname, length('_algorithm_') + 1) FROM pg_proc
             WHERE proname >= '_algorithm_' AND proname < '_algorithm`' AND pronamespace = 'pgfcm'::regnamespace
             ORDER BY 1);

CREATE OR REPLACE FUNCTION pgfcm._rules(algorithm text, d int = 1) RETURNS pgfcm._algorithm
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rules pgfcm._algorithm;
BEGIN
    EXECUTE format('SELECT * FROM pgfcm.%I($1)', '_algorithm_' || algorithm) INTO rules USING d;
    PERFORM pgfcm._require_choice('rule', rules.rule, '{nearest,ratio,softmax}');
    RETURN rules;
END
$$;

-- The M step: the clustering that follows from these moments.
CREATE OR REPLACE FUNCTION pgfcm._update(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
BEGIN
    clustering.clusters := NULL;  -- spares copying them
    clustering.moments := NULL;
    EXECUTE format('SELECT pgfcm.%I($1, $2)', '_update_' || clustering.algorithm)
    INTO clustering.clusters USING clustering, moments;
    clustering.moments := moments;
    RETURN clustering;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._steer(clustering pgfcm._clustering, seen pgfcm._moments[], merged pgfcm._moments[])
RETURNS pgfcm._moments[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    hook CONSTANT regproc := to_regproc(format('pgfcm.%I', '_steer_' || clustering.algorithm));
BEGIN
    IF hook IS NOT NULL THEN
        EXECUTE format('SELECT %s($1, $2, $3)', hook) INTO merged USING clustering, seen, merged;
    END IF;
    RETURN merged;
END
$$;
