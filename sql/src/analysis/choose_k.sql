-- The evidence for each k, with the indices of each trial.

CREATE OR REPLACE FUNCTION pgfcm._choose_k(relation regclass, k_min int, options pgfcm._options, callers_path text)
RETURNS TABLE (k int, objective float8, silhouette float8, davies_bouldin float8, calinski_harabasz float8,
               partition_coefficient float8, partition_entropy float8, xie_beni float8, log_likelihood float8,
               bic float8, separation float8, groups int, recommended boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    source CONSTANT pgfcm._source := pgfcm._open(relation, options.key, callers_path);
    k_max CONSTANT int := options.k;
    prepared record;
    sample pgfcm._data;
    data pgfcm._data;
    probes int;  -- for silhouettes
    few pgfcm._data;
    best int;
BEGIN
    PERFORM pgfcm._require(k_min BETWEEN 1 AND k_max,
        format('cannot try k from %s to %s', coalesce(k_min::text, 'NULL'), coalesce(k_max::text, 'NULL')),
        'Use 1 <= k_min <= k_max.');
    options := pgfcm._checked(options);
    prepared := pgfcm._prepare(source, options, pgfcm._k_for_trials(k_max),
                               pgfcm._tolerance(options.method, options.eps),
                               (pgfcm._rules(options.algorithm)).ellipsoidal);
    sample := prepared.sample;
    PERFORM pgfcm._require_distinct(k_min, pgfcm._size(sample));
    data := pgfcm._trial_data(sample, k_max);
    probes := pgfcm._silhouette_size(sample, terms => 2e6);
    few := pgfcm._thinned(sample, greatest(probes, 6 * k_max));
    RAISE NOTICE 'trying k from % to % on % % rows', k_min, k_max,
        CASE WHEN sample.is_sample OR pgfcm._size(data) < pgfcm._size(sample) THEN 'a sample of the' ELSE 'all' END,
            sample.rows
        USING DETAIL = prepared.note;

    FOR k, objective, silhouette, davies_bouldin, calinski_harabasz, partition_coefficient, partition_entropy, xie_beni,
        log_likelihood, bic, separation, groups, recommended IN
        SELECT trial.k, i.objective, (pgfcm._silhouettes(trial.fitted, few, probes))[1], i.davies_bouldin,
            i.calinski_harabasz,
               i.partition_coefficient, i.partition_entropy, i.xie_beni, i.log_likelihood, i.bic, trial.separation,
               trial.groups, trial.recommended
        FROM pgfcm._ranked_trials(pgfcm._new_clustering(sample.space, options.algorithm, options.covariance, options.m),
                                  sample, k_min, k_max, options.m IS NOT NULL, wants_fits => true) AS trial,
             jsonb_to_record((SELECT jsonb_object_agg(metric, value) FROM pgfcm._indices(trial.fitted, data))) AS i (
                 objective float8, davies_bouldin float8, calinski_harabasz float8, partition_coefficient float8,
                 partition_entropy float8, xie_beni float8, log_likelihood float8, bic float8)
    LOOP
        best := CASE WHEN recommended THEN k ELSE best END;
        RETURN NEXT;
    END LOOP;
    PERFORM pgfcm._release_prepared();
    IF best IS NULL THEN
        RAISE NOTICE 'no k from % to % divides the rows at gaps, so none is recommended', k_min, k_max
            USING HINT = 'The data may have no clusters, overlapping ones, or a number outside that range.';
    END IF;
END
$$;
