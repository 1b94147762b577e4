-- Choosing the number of clusters, on a sample.

-- The sample as data of its own, whose weights add up to total.
CREATE OR REPLACE FUNCTION pgfcm._reweighed(data pgfcm._data, total float8) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    factor CONSTANT float8 := total / pgfcm._total_weight(data.sample);
BEGIN
    data.sample := ARRAY(SELECT ROW(i, w * factor, x)::pgfcm._row FROM unnest(data.sample));
    data.weight := total;
    data.rows := least(data.rows, ceil(greatest(total, cardinality(data.sample))));
    data.whole := true;
    RETURN data;
END
$$;

-- How many independent rows a sample is worth as evidence. Uneven weights make it fewer (Kish). Copies of a row are
-- rows, unless most rows have them, and there are more than a few different ones.
CREATE OR REPLACE FUNCTION pgfcm._effective_rows(model pgfcm._model, data pgfcm._data) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT least(data.rows, CASE WHEN count(*) <= 20 THEN 10 * count(*)
                                         WHEN model.weight_column IS NOT NULL THEN sum(w) ^ 2 / sum(w * w)
                                         ELSE sum(w) / percentile_disc(0.5) WITHIN GROUP (ORDER BY w) END)
            FROM unnest(data.sample));
END
$$;

-- The model's own algorithm on the sample, from seeds, a K-means solution.
CREATE OR REPLACE FUNCTION pgfcm._trial_fit(
    model pgfcm._model, seeds pgfcm._model, data pgfcm._data, options pgfcm._options)
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    solved pgfcm._model;
BEGIN
    model.k := seeds.k;
    IF model.covariance IS NOT NULL THEN
        model := pgfcm._start_ellipsoids(model, seeds, data, true);
    ELSIF model.rule = 'nearest' THEN
        RETURN seeds;
    ELSE
        model.clusters := seeds.clusters;
        model.moments := seeds.moments;
    END IF;
    LOOP
        solved := (pgfcm._converge(model, data, 0, options.eps, 30, 0.01)).model;
        EXIT WHEN model.covariance IS NOT NULL OR options.m IS NOT NULL OR model.m < 1.0001
               OR NOT pgfcm._have_merged(solved, seeds, data);
        model.m := pgfcm._workable_m(model, seeds, data);
    END LOOP;
    RETURN solved;
END
$$;

-- For a fit, which goes on to report missing values itself.
CREATE OR REPLACE FUNCTION pgfcm._prepare_quietly(
    source pgfcm._source, options pgfcm._options, OUT model pgfcm._model, OUT data pgfcm._data, OUT report text)
LANGUAGE sql STABLE SET client_min_messages = error
BEGIN ATOMIC
    SELECT * FROM pgfcm._prepare(source, options);
END;

-- A row for each k that the sample has enough different rows for. Round clusters are judged by their K-means
-- solution, so without the indices no other is needed.
CREATE OR REPLACE FUNCTION pgfcm._trials(source pgfcm._source, options pgfcm._options, k_min int, with_indices boolean)
RETURNS TABLE (k int, gaps float8[], indices jsonb)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k_max CONSTANT int := options.k;
    prepared record;
    model pgfcm._model;
    data pgfcm._data;      -- the rows to fit on
    evidence pgfcm._data;  -- for a large k_max more of them, to look for gaps in
    few pgfcm._data;       -- for silhouettes
    seeds pgfcm._model;
    fitted pgfcm._model;
BEGIN
    options.k := greatest(k_max, least(4 * k_max, 100));  -- sets the size of the sample
    IF with_indices THEN
        prepared := pgfcm._prepare(source, options);
    ELSE
        prepared := pgfcm._prepare_quietly(source, options);
    END IF;
    model := prepared.model;
    data := prepared.data;
    PERFORM pgfcm._require_distinct(k_min, coalesce(cardinality(data.sample), 0));
    IF with_indices THEN
        RAISE NOTICE 'trying k from % to % on % % rows', k_min, k_max,
            CASE WHEN data.whole AND cardinality(data.sample) <= 2000 THEN 'all' ELSE 'a sample of the' END, data.rows
            USING DETAIL = prepared.report;
        few := pgfcm._thinned(data, pgfcm._sample_rows(model),
                              greatest(pgfcm._silhouette_size(model, data, 2e6), 6 * k_max));
    END IF;
    evidence := pgfcm._reweighed(data, pgfcm._effective_rows(model, data));
    data := pgfcm._thinned(data, pgfcm._sample_rows(model), greatest(2000, 10 * k_max));
    IF NOT data.whole THEN
        data := pgfcm._reweighed(data, pgfcm._effective_rows(model, data));
    END IF;
    model.n := data.rows;
    model.weight := data.weight;

    FOR count IN k_min..least(k_max, cardinality(data.sample)) LOOP
        k := count;
        model.k := k;
        seeds := pgfcm._seed(model, data, 'auto');
        IF with_indices OR model.covariance IS NOT NULL THEN
            fitted := pgfcm._trial_fit(model, seeds, data, options);
        END IF;
        gaps := pgfcm._gaps(CASE WHEN model.covariance IS NULL THEN seeds ELSE fitted END, evidence);
        IF with_indices THEN
            SELECT jsonb_object_agg(metric, value) || jsonb_build_object('silhouette', (pgfcm._silhouettes(
                       fitted, few, pgfcm._silhouette_size(model, data, 2e6)))[1])
            INTO indices FROM pgfcm._indices(fitted, data, 0);
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;

-- The trials with their verdict. A trial shows groups when it has a gap beyond doubt: all of its clusters if every
-- link has some gap, or else the parts between its clear gaps. The best k is the most groups that a trial shows
-- with at most three clusters to spare, and is more only where stray rows take up clusters of their own.
CREATE OR REPLACE FUNCTION pgfcm._ranked_trials(
    source pgfcm._source, options pgfcm._options, k_min int, with_indices boolean)
RETURNS TABLE (k int, indices jsonb, separation float8, groups int, recommended boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most int := 1;
BEGIN
    FOR k, indices, separation, groups, recommended IN
        SELECT trial.k, trial.indices, weakest, shown,
               trial.k = first_value(CASE WHEN merit < 2 THEN 0 WHEN weakest >= 2 THEN trial.k ELSE shown END)
                         OVER (ORDER BY merit DESC, weakest < 2, trial.k)
        FROM pgfcm._trials(source, options, k_min, with_indices) AS trial,
             LATERAL (SELECT min(gap) AS weakest, count(*) AS links,
                             1 + CASE WHEN max(gap) < 3.5 THEN 0 WHEN min(gap) >= 2 THEN count(*)
                                      ELSE count(*) FILTER (WHERE gap >= 3) END::int AS shown
                      FROM unnest(trial.gaps) AS gap) AS tree,
             LATERAL (SELECT CASE WHEN links + 1 - shown <= 3 THEN shown ELSE 1 END) AS judged (merit)
        ORDER BY trial.k
    LOOP
        IF k = options.k AND groups > most AND groups >= k - 3 THEN
            RAISE NOTICE 'there may be more clusters: the number of groups was still growing at k = %', k
                USING HINT = 'Call pgfcm.choose_k with a larger k_max.';
        END IF;
        most := greatest(most, groups);
        RETURN NEXT;
    END LOOP;
END
$$;

-- The k of a fit that was given none.
CREATE OR REPLACE FUNCTION pgfcm._recommended_k(source pgfcm._source, options pgfcm._options) RETURNS int
LANGUAGE plpgsql STABLE AS $$
DECLARE
    best int;
BEGIN
    options.k := 10;
    SELECT k INTO best FROM pgfcm._ranked_trials(source, options, 2, false) WHERE recommended;
    IF best IS NULL THEN
        RAISE EXCEPTION 'found no clusters in %: no k from 2 to 10 leaves gaps between them',
            pgfcm._qualified(source.relation)
            USING ERRCODE = 'data_exception',
                  HINT = 'Give k to divide the rows anyway. pgfcm.choose_k shows the evidence, and tries other ranges.';
    END IF;
    RETURN best;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._choose_k(relation regclass, k_min int, options pgfcm._options, callers_path text)
RETURNS TABLE (k int, objective float8, silhouette float8, davies_bouldin float8, calinski_harabasz float8,
               partition_coefficient float8, partition_entropy float8, xie_beni float8, log_likelihood float8,
               bic float8, separation float8, groups int, recommended boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    source CONSTANT pgfcm._source := pgfcm._open(relation, options.key, callers_path);
    best int;
BEGIN
    PERFORM pgfcm._require(k_min BETWEEN 1 AND options.k,
        format('cannot try k from %s to %s', coalesce(k_min::text, 'NULL'), coalesce(options.k::text, 'NULL')),
        'Use 1 <= k_min <= k_max.');
    FOR k, objective, silhouette, davies_bouldin, calinski_harabasz, partition_coefficient, partition_entropy, xie_beni,
        log_likelihood, bic, separation, groups, recommended IN
        SELECT trial.k, i.*, trial.separation, trial.groups, trial.recommended
        FROM pgfcm._ranked_trials(source, pgfcm._checked(options), k_min, true) AS trial,
             jsonb_to_record(trial.indices) AS i (
                 objective float8, silhouette float8, davies_bouldin float8, calinski_harabasz float8,
                 partition_coefficient float8, partition_entropy float8, xie_beni float8,
                 log_likelihood float8, bic float8)
    LOOP
        best := CASE WHEN recommended THEN k ELSE best END;
        RETURN NEXT;
    END LOOP;
    IF best IS NULL THEN
        RAISE NOTICE 'no k from % to % divides the rows at gaps, so none is recommended', k_min, options.k
            USING HINT = 'The data may have no clusters, overlapping ones, or a number outside that range.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm.choose_k(
    source regclass, k_min int = 2, k_max int = 10, algorithm text = 'fcm',
    columns text[] = NULL, exclude text[] = NULL, key text[] = NULL, m float8 = NULL,
    scale text = 'auto', missing text = 'skip', weight text = NULL, metric text = 'euclidean', covariance text = 'full',
    seed int = 0)
RETURNS TABLE (k int, objective float8, silhouette float8, davies_bouldin float8, calinski_harabasz float8,
               partition_coefficient float8, partition_entropy float8, xie_beni float8, log_likelihood float8,
               bic float8, separation float8, groups int, recommended boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._choose_k(source, k_min,
        ROW(k_max, algorithm, columns, exclude, key, NULL, NULL, m, NULL, NULL, scale, missing, weight, metric,
            covariance, NULL, NULL, seed, NULL, NULL)::pgfcm._options,
        current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.choose_k IS 'Tries each k on a sample, and recommends one if the data has clusters';
