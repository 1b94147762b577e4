-- Whether a model's clusters are natural groups, by the test that chooses k.

CREATE OR REPLACE FUNCTION pgfcm._separation(model_name text, relation regclass, callers_path text)
RETURNS TABLE (separation float8, groups int)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    clustering pgfcm._clustering := subject.clustering;
    size CONSTANT int := pgfcm._sample_size(pgfcm._k_for_trials(pgfcm._k(clustering)), pgfcm._d(clustering));
    evidence CONSTANT pgfcm._data := pgfcm._as_evidence(pgfcm._sampled(pgfcm._counted(subject.data), 2 * size));
BEGIN
    -- Fuzzy centroids lean toward each other, so round clusters are judged by the nearest K-means solution.
    IF pgfcm._is_round(clustering) AND clustering.rule <> 'nearest' THEN
        clustering := pgfcm._polish(pgfcm._kmeans_at(clustering, clustering.clusters), evidence);
    END IF;
    RETURN QUERY
    SELECT weakest, shown FROM pgfcm._groups_shown(pgfcm._gaps(clustering, pgfcm._dithered(evidence)));
    PERFORM pgfcm._release_prepared();
END
$$;
