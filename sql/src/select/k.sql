-- Choosing the number of clusters, on a sample.

-- The k whose sample size suits trials up to k_max.
CREATE OR REPLACE FUNCTION pgfcm._k_for_trials(k_max int) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN greatest(k_max, least(4 * k_max, 100));

-- The sample as data whose weights count the independent rows that it is worth as evidence. Uneven weights make those
-- fewer (Kish). Copies of a row are rows, unless most rows have them, and there are more than a few different ones.
CREATE OR REPLACE FUNCTION pgfcm._as_evidence(sample pgfcm._data) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._standing_alone(sample, (
        SELECT least(sample.rows, CASE WHEN count(*) <= 20 THEN 10 * count(*)
                                       WHEN (sample.space).weight_column IS NOT NULL THEN sum(w) ^ 2 / sum(w * w)
                                       ELSE sum(w) / percentile_disc(0.5) WITHIN GROUP (ORDER BY w) END)
        FROM unnest(sample.points)));
END
$$;

-- The rows that trials are fitted on.
CREATE OR REPLACE FUNCTION pgfcm._trial_data(sample pgfcm._data, k_max int) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
BEGIN
    sample := pgfcm._thinned(sample, greatest(pgfcm._constant('sample_rows')::int, 10 * k_max));
    RETURN CASE WHEN sample.is_sample THEN pgfcm._as_evidence(sample) ELSE sample END;
END
$$;

-- A row for each k that the sample has enough different rows for. Round clusters are judged by their K-means
-- solution, so their own is fitted only if it is wanted.
CREATE OR REPLACE FUNCTION pgfcm._trials(
    clustering pgfcm._clustering, sample pgfcm._data, k_min int, k_max int, is_m_given boolean, wants_fits boolean)
RETURNS TABLE (k int, gaps float8[], fitted pgfcm._clustering)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    data CONSTANT pgfcm._data := pgfcm._trial_data(sample, k_max);
    evidence CONSTANT pgfcm._data := pgfcm._dithered(pgfcm._as_evidence(sample));
    goal CONSTANT pgfcm._goal := pgfcm._goal_of('auto', 'step', pgfcm._constant('start_tolerance'), 30);
    seeds pgfcm._clustering;
    start pgfcm._clustering;
BEGIN
    PERFORM pgfcm._require_distinct(k_min, pgfcm._size(data));
    FOR count IN k_min..least(k_max, pgfcm._size(data)::int) LOOP
        k := count;
        seeds := pgfcm._seed(clustering, k, data);
        fitted := seeds;
        IF NOT pgfcm._is_round(clustering) OR wants_fits AND clustering.rule <> 'nearest' THEN
            start := pgfcm._start(clustering, seeds, data, data, competes => true);
            fitted := ((pgfcm._solve_apart(start, seeds, data, goal, data, is_m_given)).solution).next;
        END IF;
        gaps := pgfcm._gaps(CASE WHEN pgfcm._is_round(clustering) THEN seeds ELSE fitted END, evidence);
        RETURN NEXT;
    END LOOP;
END
$$;

-- The trials with their verdict. The best k is the most groups that a trial shows with a few clusters to spare, and is
-- more only where stray rows take up clusters. Groups that take spare clusters to show must be stark, or else most of
-- them must show in the trial of their own number too.
CREATE OR REPLACE FUNCTION pgfcm._ranked_trials(
    clustering pgfcm._clustering, sample pgfcm._data, k_min int, k_max int, is_m_given boolean, wants_fits boolean)
RETURNS TABLE (k int, fitted pgfcm._clustering, separation float8, groups int, recommended boolean,
               follows_gaps boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    spare CONSTANT int := 3;
    most int := 1;
    trial record;
BEGIN
    FOR trial IN
        WITH trials AS MATERIALIZED (
            SELECT * FROM pgfcm._trials(clustering, sample, k_min, k_max, is_m_given, wants_fits) AS t,
                          pgfcm._groups_shown(t.gaps))
        SELECT t.k, t.fitted, t.weakest, t.shown, t.shown > 1 AND (t.all_apart OR 2 * t.shown > t.k) AS follows_gaps,
               t.k = first_value(CASE WHEN merit < 2 THEN 0 WHEN t.all_apart THEN t.k ELSE t.shown END)
                     OVER (ORDER BY merit DESC, NOT t.all_apart, t.k) AS is_best
        FROM trials AS t LEFT JOIN trials AS own ON own.k = t.shown,
             LATERAL (SELECT CASE WHEN cardinality(t.gaps) + 1 - t.shown <= spare
                                   AND (t.all_apart OR t.is_stark OR 2 * own.shown > t.shown)
                                  THEN t.shown ELSE 1 END) AS judged (merit)
        ORDER BY t.k
    LOOP
        k := trial.k;
        fitted := trial.fitted;
        separation := trial.weakest;
        groups := trial.shown;
        recommended := trial.is_best;
        follows_gaps := trial.follows_gaps;
        IF k = k_max AND groups > most AND groups >= k - spare THEN
            RAISE NOTICE 'there may be more clusters: the number of groups was still growing at k = %', k
                USING HINT = 'Try a larger k_max.';
        END IF;
        most := greatest(most, groups);
        RETURN NEXT;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._require_k_range(k_min int, k_max int) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM pgfcm._require(
        k_min BETWEEN 1 AND k_max,
        format('cannot try k from %s to %s', coalesce(k_min::text, 'NULL'), coalesce(k_max::text, 'NULL')),
        'Use 1 <= k_min <= k_max.');
    PERFORM pgfcm._require_within('clusters', k_max, 1000, 'Use a smaller k_max.');
END
$$;

-- The k of a fit that was given none, and a sentence about it: that of the natural groups, or else of steady segments.
-- Groups that only more clusters would show are of no use to it.
CREATE OR REPLACE FUNCTION pgfcm._chosen_k(
    clustering pgfcm._clustering, sample pgfcm._data, k_min int, k_max int, is_m_given boolean,
    OUT k int, OUT note text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    trial record;
    split record;
BEGIN
    SELECT t.k, t.groups, t.follows_gaps INTO trial
    FROM pgfcm._ranked_trials(clustering, sample, k_min, k_max, is_m_given, false) AS t WHERE recommended;
    IF trial.follows_gaps THEN
        k := trial.k;
        note := format(CASE WHEN trial.groups < k THEN 'Chose k = %s, at which gaps divide the rows into %s groups'
                            ELSE 'Chose k = %s, at which the rows have gaps' END, k, trial.groups)
                || '; pgfcm.choose_k shows why.';
        RETURN;
    END IF;
    SELECT * INTO split FROM pgfcm._ranked_segments(clustering, sample, k_min, k_max, wants_all => false) WHERE chosen;
    k := split.k;
    note := format('Chose k = %s; pgfcm.choose_segments shows why.', k);
    RAISE WARNING 'these % clusters are segments of a continuum, not natural groups', k
        USING DETAIL = concat_ws(' ',
                  CASE WHEN trial.k IS NULL THEN format('No k from %s to %s leaves gaps between them.', k_min, k_max)
                       ELSE format('Gaps divide the rows in %s, but %1$s such clusters would cut across them.', trial.k)
                  END,
                  CASE WHEN split.useful THEN 'This is the steadiest useful split.'
                       ELSE 'None gives segments of useful sizes, so this is the fewest.' END),
              HINT = 'Give k, or a larger k_min, for finer segments.'
                     || CASE WHEN trial.k IS NULL THEN '' ELSE ' An ellipsoidal algorithm may follow the gaps.' END;
END
$$;
