-- The stop rules. The textbook's look back at the last iteration. The others forecast the next, from the pass that is
-- at hand. Either way the loop ends at clusters for which it has a whole pass, unless its goal lets it predict.

-- What the next pass should collect for its stop rule and, if it is likely to be the last over a table, for the model.
CREATE OR REPLACE FUNCTION pgfcm._extras_for(
    clustering pgfcm._clustering, data pgfcm._data, goal pgfcm._goal, last pgfcm._step)
RETURNS pgfcm._extras
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Without a prediction, a rule on memberships takes a pass more. A scatter is worth that bet only in float4.
    bets CONSTANT boolean := goal.stop <> 'membership' OR goal.may_predict AND clustering.vector_schema IS NOT NULL;
    near CONSTANT float8 := pgfcm._constant('near_the_end') / CASE WHEN bets THEN 1 ELSE 10 END;
    extras pgfcm._extras;
BEGIN
    IF pgfcm._is_in_memory(data) OR goal.method = 'plain' THEN
        RETURN extras;
    END IF;
    extras.far_q := CASE WHEN last.objective IS NULL THEN goal.far_q END;
    IF pgfcm._is_round(clustering) AND goal.stop <> 'step' AND NOT pgfcm._is_holdable(data, clustering.rule) THEN
        IF goal.method = 'exact' OR coalesce(last.next_delta < near * goal.eps, goal.stop <> 'membership') THEN
            extras.scatter := 'diagonal';
        END IF;
        IF goal.method = 'auto' AND clustering.m <= 2 THEN
            extras.separation := coalesce(sqrt(pgfcm._closest_pair(clustering)), 1);
        END IF;
    END IF;
    RETURN extras;
END
$$;

-- The error that the next pass can afford. Far from the end, it only has to point the way, so it may be off by
-- a share of the last step.
CREATE OR REPLACE FUNCTION pgfcm._affordable_error(goal pgfcm._goal, last pgfcm._step, updates int) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (goal).method <> 'auto' THEN 0
            WHEN (goal).stop = 'step' THEN greatest((goal).eps, (last).length * pgfcm._constant('pointing_error'))
            WHEN updates = (goal).max_iter THEN 0
            WHEN updates = 0 AND (goal).may_predict IS NOT TRUE THEN pgfcm._constant('start_tolerance')
            WHEN (last).delta > pgfcm._constant('near_the_end') * (goal).eps
                THEN (last).length * pgfcm._constant('pointing_error')
            ELSE 0 END;

-- An upper bound on the change of any membership when round fuzzy clusters move to next, without reading a row.
--
-- Let no centroid move by more than s, and let p = 1 / (m - 1). A row's nearest centroid is at a distance a, and
-- each other at b >= max(a, separation - a). To first order, the logarithm of a ratio of two of its memberships
-- changes by at most 2 p s (1/a + 1/b), and a membership by top (1 - top) times that. The pass's sensitivity is
-- the largest top (1 - top) (1/a + 1/b). The second term covers the higher orders, as long as m <= 2.
CREATE OR REPLACE FUNCTION pgfcm._change_bound(
    clustering pgfcm._clustering, next pgfcm._clustering, pass pgfcm._pass, separation float8)
RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(clustering);
    reach CONSTANT float8 := 2 * pgfcm._sharpness(clustering.m) * (
        SELECT sqrt(max(pgfcm._distance(next.clusters[j].centroid, clustering.clusters[j].centroid, NULL)))
        FROM generate_series(1, k) AS j);
BEGIN
    RETURN least(reach * pass.sensitivity + 4 * reach ^ 2 / greatest(separation ^ 2 / 4 / k, pass.closest, 1e-100), 1);
END
$$;

-- The step with the largest change of any membership on the way to next, or an estimate of it that is at least eps.
-- Where the bound does not settle it, and is not about to, the rows are read: the sample's first, and only when the
-- last known delta per length gives hope.
CREATE OR REPLACE FUNCTION pgfcm._forecast_memberships(
    step pgfcm._step, clustering pgfcm._clustering, next pgfcm._clustering, pass pgfcm._pass, separation float8,
    data pgfcm._data, sample pgfcm._data, eps float8)
RETURNS pgfcm._step
LANGUAGE plpgsql STABLE AS $$
DECLARE
    bound CONSTANT float8 :=
        CASE WHEN separation IS NOT NULL THEN pgfcm._change_bound(clustering, next, pass, separation) END;
    -- Memberships change the faster, the smaller m is.
    estimate CONSTANT float8 := step.length * coalesce(step.delta_per_length, 3 * sqrt(pgfcm._sharpness(clustering.m)));
    next_bound CONSTANT float8 := bound * least(bound / nullif(step.delta, 0), 1);
BEGIN
    step.delta := coalesce(bound, estimate);
    IF estimate < eps AND (next_bound < eps OR bound < eps) IS NOT TRUE THEN
        step.delta := CASE WHEN NOT pgfcm._is_holdable(data, clustering.rule)
                           THEN pgfcm._largest_change(sample, clustering, next) END;
        IF (step.delta >= eps) IS NOT TRUE THEN
            step.delta := pgfcm._largest_change(data, clustering, next);
        END IF;
        step.delta_per_length := step.delta / greatest(step.length, 1e-100);
    END IF;
    step.converged := step.delta < eps OR step.delta = 0;
    RETURN step;
END
$$;

-- What an iteration gains whose step is this long: twice the update's own gain, since reassigning the rows gains less
-- than that. A log-likelihood is half a squared distance, so an ellipsoid's cost is 2 * gain times that.
CREATE OR REPLACE FUNCTION pgfcm._gain_of_step(clustering pgfcm._clustering, length float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 2 * length ^ 2 * CASE (clustering).kernel WHEN 'gaussian' THEN 2 * (clustering).clusters[1].gain ELSE 1 END;

-- Floors keep covariances off the objective's minimum. So a step also gains or loses this much, which is in proportion
-- to its length and not to the square: the change of trace(floors × inverse covariance), for the average row.
CREATE OR REPLACE FUNCTION pgfcm._gain_from_floors(clustering pgfcm._clustering, next pgfcm._clustering) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := pgfcm._d(clustering);
    floors CONSTANT float8[] := pgfcm._floors(clustering);
    change float8 := 0;
BEGIN
    FOR j IN 1..pgfcm._k(clustering) LOOP
        change := change + next.moments[j].weight * next.clusters[j].gain
                           * (pgfcm._dot(floors, pgfcm._precisions(next.clusters[j].whitener, d))
                              - pgfcm._dot(floors, pgfcm._precisions(clustering.clusters[j].whitener, d)));
    END LOOP;
    RETURN abs(change) / pgfcm._weight_of(next.moments);
END
$$;

-- The step with the next iteration's gain in the objective. Small gains that hardly shrink are a plateau. They add up,
-- so an accelerated fit goes on for a while.
CREATE OR REPLACE FUNCTION pgfcm._forecast_objective(
    step pgfcm._step, last pgfcm._step, clustering pgfcm._clustering, next pgfcm._clustering, pass pgfcm._pass,
    goal pgfcm._goal)
RETURNS pgfcm._step
LANGUAGE plpgsql STABLE AS $$
BEGIN
    step.delta := pgfcm._gain_of_step(clustering, step.length);
    IF step.delta <= goal.eps AND NOT pgfcm._is_round(clustering) THEN
        step.delta := step.delta + pgfcm._gain_from_floors(clustering, next);
    END IF;
    step.small_gains := coalesce(step.small_gains, 0) + (step.delta <= goal.eps)::int;
    step.converged := step.delta <= greatest(goal.eps, 1e-24)
        AND (goal.method = 'plain' OR step.small_gains > pgfcm._constant('plateau_iterations')
             OR step.delta <= coalesce(pgfcm._constant('plateau_ratio') * last.delta, step.delta))
        AND (clustering.rule <> 'nearest' OR 0 < ALL (pass.sizes) OR step.delta = 0);
    RETURN step;
END
$$;

-- This iteration's figures. before is how the loop stood after the one before.
CREATE OR REPLACE FUNCTION pgfcm._judge(
    before pgfcm._solution, clustering pgfcm._clustering, next pgfcm._clustering, pass pgfcm._pass,
    extras pgfcm._extras, data pgfcm._data, sample pgfcm._data, goal pgfcm._goal, correction pgfcm._correction)
RETURNS pgfcm._step
LANGUAGE plpgsql STABLE AS $$
DECLARE
    last CONSTANT pgfcm._step := before.step;
    step pgfcm._step := last;
    -- Of delta, by the first sampled correction, which gets about a hundredth of what it adds wrong.
    first_shrinkage CONSTANT float8 := greatest(0.002, clustering.remainder / 100);
BEGIN
    step.objective := pass.objective + coalesce(pgfcm._excess_error(correction.target, clustering.clusters)
                                                - pgfcm._excess_error(correction.anchor, clustering.clusters), 0);
    IF goal.method = 'exact' THEN
        step.delta := CASE
            WHEN last.objective IS NULL THEN NULL
            WHEN goal.stop = 'membership' THEN pgfcm._largest_change(data, before.clustering, clustering)
            WHEN goal.stop = 'relative' THEN (last.objective - step.objective) / greatest(step.objective, 1e-200)
            ELSE (last.objective - step.objective) / data.weight END;
        step.converged := step.delta IS NOT NULL AND CASE goal.stop
            WHEN 'membership' THEN step.delta < goal.eps OR step.delta = 0
            WHEN 'relative' THEN step.delta <= goal.eps AND 0 < ALL (pass.sizes) OR step.objective = 0
            ELSE abs(step.delta) <= greatest(goal.eps, 1e-14) END;
        RETURN step;
    END IF;

    step.length := pgfcm._step_length(clustering, next, pass.objective);
    IF goal.stop = 'step' THEN
        step.delta := step.length;
        step.converged := step.length < goal.eps;
    ELSIF goal.stop = 'membership' THEN
        step := pgfcm._forecast_memberships(step, clustering, next, pass, extras.separation, data, sample, goal.eps);
    ELSE
        step := pgfcm._forecast_objective(step, last, clustering, next, pass, goal);
    END IF;
    step.next_delta := step.delta * coalesce(step.delta / nullif(last.delta, 0), first_shrinkage);
    RETURN step;
END
$$;

-- Why the loop ends after this pass, if it does.
CREATE OR REPLACE FUNCTION pgfcm._outcome(
    clustering pgfcm._clustering, data pgfcm._data, goal pgfcm._goal, extras pgfcm._extras, pass pgfcm._pass,
    step pgfcm._step, updates int)
RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    -- A spare centroid saves more than a tenth of one cluster's error along one axis.
    WHEN (pass).far_error > (goal).known_far_error + 0.1 / pgfcm._k(clustering)
         * CASE WHEN pgfcm._is_round(clustering) THEN (pass).objective / pgfcm._d(clustering) ELSE (data).weight END
        THEN 'far_rows'
    WHEN (step).converged THEN 'converged'
    WHEN (extras).separation ^ 2 < (goal).merged_q THEN 'merged'
    -- All that is still to gain is seldom five times this update's gain.
    WHEN (pass).objective * (1 - 5 * (step).length ^ 2) > (goal).to_beat THEN 'beaten'
    WHEN updates = (goal).max_iter THEN 'max_iter' END;
