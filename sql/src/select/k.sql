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
    evidence CONSTANT pgfcm._data := pgfcm._as_evidence(sample);
    goal CONSTANT pgfcm._goal := pgfcm._goal_of('auto', 'step', pgfcm._constant('start_tolerance'), 30);
    seeds pgfcm._clustering;
BEGIN
    PERFORM pgfcm._require_distinct(k_min, pgfcm._size(data));
    FOR count IN k_min..least(k_max, pgfcm._size(data)::int) LOOP
        k := count;
        seeds := pgfcm._seed(clustering, k, data);
        fitted := seeds;
        IF NOT pgfcm._is_round(clustering) OR wants_fits AND clustering.rule <> 'nearest' THEN
            fitted := ((pgfcm._solve_apart(pgfcm._start(clustering, seeds, data, data, competes => true), seeds, data,
                                           goal,
                                           data, is_m_given)).solution).next;
        END IF;
        gaps := pgfcm._gaps(CASE WHEN pgfcm._is_round(clustering) THEN seeds ELSE fitted END, evidence);
        RETURN NEXT;
    END LOOP;
END
$$;

-- The trials with their verdict. A gap's evidence is in standard deviations. A trial shows groups when one gap is
-- beyond doubt: all of its clusters if every link has some gap, or else the parts between its clear gaps. The best k is
-- the most groups that a trial shows with a few clusters to spare, and is more only where stray rows take up clusters.
CREATE OR REPLACE FUNCTION pgfcm._ranked_trials(
    clustering pgfcm._clustering, sample pgfcm._data, k_min int, k_max int, is_m_given boolean, wants_fits boolean)
RETURNS TABLE (k int, fitted pgfcm._clustering, separation float8, groups int, recommended boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    some_gap CONSTANT float8 := 2;
    clear_gap CONSTANT float8 := 3;
    beyond_doubt CONSTANT float8 := 3.5;
    spare CONSTANT int := 3;
    most int := 1;
    trial record;
BEGIN
    FOR trial IN
        SELECT t.k, t.fitted, weakest, shown,
               t.k = first_value(CASE WHEN merit < 2 THEN 0 WHEN weakest >= some_gap THEN t.k ELSE shown END)
                     OVER (ORDER BY merit DESC, weakest < some_gap, t.k) AS is_best
        FROM pgfcm._trials(clustering, sample, k_min, k_max, is_m_given, wants_fits) AS t,
             LATERAL (SELECT min(gap) AS weakest, count(*) AS links,
                             1 + CASE WHEN max(gap) < beyond_doubt THEN 0 WHEN min(gap) >= some_gap THEN count(*)
                                      ELSE count(*) FILTER (WHERE gap >= clear_gap) END::int AS shown
                      FROM unnest(t.gaps) AS gap) AS tree,
             LATERAL (SELECT CASE WHEN links + 1 - shown <= spare THEN shown ELSE 1 END) AS judged (merit)
        ORDER BY t.k
    LOOP
        k := trial.k;
        fitted := trial.fitted;
        separation := trial.weakest;
        groups := trial.shown;
        recommended := trial.is_best;
        IF k = k_max AND groups > most AND groups >= k - spare THEN
            RAISE NOTICE 'there may be more clusters: the number of groups was still growing at k = %', k
                USING HINT = 'Call pgfcm.choose_k with a larger k_max.';
        END IF;
        most := greatest(most, groups);
        RETURN NEXT;
    END LOOP;
END
$$;

-- The k of a fit that was given none.
CREATE OR REPLACE FUNCTION pgfcm._recommended_k(
    clustering pgfcm._clustering, sample pgfcm._data, k_max int, is_m_given boolean)
RETURNS int
LANGUAGE plpgsql STABLE AS $$
DECLARE
    best CONSTANT int := (SELECT k FROM pgfcm._ranked_trials(clustering, sample, 2, k_max, is_m_given, false)
                          WHERE recommended);
BEGIN
    IF best IS NULL THEN
        RAISE EXCEPTION 'found no clusters in %: no k from 2 to % leaves gaps between them',
            pgfcm._qualified((sample.source).relation), k_max
            USING ERRCODE = 'data_exception',
                  HINT = 'Give k to divide the rows anyway. pgfcm.choose_k shows the evidence, and tries other ranges.';
    END IF;
    RETURN best;
END
$$;
