-- The evidence for each k: the gaps and the indices of each trial, and the steadiness of segments.

-- The sample that a fit with these options would choose its k on.
CREATE OR REPLACE FUNCTION pgfcm._begin_trials(
    relation regclass, options pgfcm._options, callers_path text,
    OUT clustering pgfcm._clustering, OUT sample pgfcm._data)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    source CONSTANT pgfcm._source := pgfcm._open(relation, options.key, callers_path);
    prepared record;
BEGIN
    PERFORM pgfcm._require_k_range(options.k_min, options.k_max);
    options := pgfcm._checked(options);
    prepared := pgfcm._prepare(source, options, pgfcm._k_for_trials(options.k_max),
                               pgfcm._tolerance(options.method, options.eps),
                               (pgfcm._rules(options.algorithm)).ellipsoidal);
    sample := prepared.sample;
    clustering := pgfcm._new_clustering(sample.space, options.algorithm, options.covariance, options.m);
    PERFORM pgfcm._require_distinct(options.k_min, pgfcm._size(sample));
    RAISE NOTICE 'trying k from % to % on % % rows',
        options.k_min, options.k_max,
        CASE WHEN sample.is_sample OR pgfcm._size(pgfcm._trial_data(sample, options.k_max)) < pgfcm._size(sample)
             THEN 'a sample of the' ELSE 'all' END,
        sample.rows
        USING DETAIL = prepared.note;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._choose_k(relation regclass, options pgfcm._options, callers_path text)
RETURNS TABLE (k int, objective float8, silhouette float8, davies_bouldin float8, calinski_harabasz float8,
               partition_coefficient float8, partition_entropy float8, xie_beni float8, log_likelihood float8,
               bic float8, separation float8, groups int, recommended boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    k_max CONSTANT int := options.k_max;
    trying CONSTANT record := pgfcm._begin_trials(relation, options, callers_path);
    sample CONSTANT pgfcm._data := trying.sample;
    data CONSTANT pgfcm._data := pgfcm._trial_data(sample, k_max);
    probes CONSTANT int := pgfcm._silhouette_size(sample, terms => 2e6);
    few CONSTANT pgfcm._data := pgfcm._thinned(sample, greatest(probes, 6 * k_max));
    best int;
BEGIN
    FOR k, objective, silhouette, davies_bouldin, calinski_harabasz, partition_coefficient, partition_entropy, xie_beni,
        log_likelihood, bic, separation, groups, recommended
    IN
        SELECT trial.k, i.objective, (pgfcm._silhouettes(trial.fitted, few, probes))[1], i.davies_bouldin,
               i.calinski_harabasz, i.partition_coefficient, i.partition_entropy, i.xie_beni, i.log_likelihood, i.bic,
               trial.separation, trial.groups, trial.recommended
        FROM pgfcm._ranked_trials(trying.clustering, sample, options.k_min, k_max, options.m IS NOT NULL,
                                  wants_fits => true) AS trial,
             jsonb_to_record((SELECT jsonb_object_agg(metric, value) FROM pgfcm._indices(trial.fitted, data))) AS i (
                 objective float8, davies_bouldin float8, calinski_harabasz float8, partition_coefficient float8,
                 partition_entropy float8, xie_beni float8, log_likelihood float8, bic float8)
    LOOP
        best := CASE WHEN recommended THEN k ELSE best END;
        RETURN NEXT;
    END LOOP;
    PERFORM pgfcm._release_prepared();
    IF best IS NULL THEN
        RAISE NOTICE 'no k from % to % divides the rows at gaps, so none is recommended', options.k_min, k_max
            USING HINT = 'The data may have no clusters, overlapping ones, or a number outside that range.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._choose_segments(relation regclass, options pgfcm._options, callers_path text)
RETURNS TABLE (k int, smallest float8, largest float8, steadiness float8, useful boolean, chosen boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    trying CONSTANT record := pgfcm._begin_trials(relation, options, callers_path);
BEGIN
    RETURN QUERY
    SELECT *
    FROM pgfcm._ranked_segments(trying.clustering, trying.sample, options.k_min, options.k_max, wants_all => true);
    PERFORM pgfcm._release_prepared();
END
$$;
