-- The batch loop. Every algorithm, start and sample goes through it.

CREATE OR REPLACE FUNCTION pgfcm._goal_of(method text, stop text, eps float8, max_iter int) RETURNS pgfcm._goal
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    goal pgfcm._goal;
BEGIN
    SELECT method, stop, eps, max_iter INTO goal.method, goal.stop, goal.eps, goal.max_iter;
    RETURN goal;
END
$$;

-- Iterates on the data from a clustering. sample is the data's sample in memory, for accelerated steps. With a
-- correction, the data is a coarse sample that stands in for a larger set. anchor is the moments of the data's own
-- coarse sample at the clustering, if they are at hand.
CREATE OR REPLACE FUNCTION pgfcm._iterate(
    clustering pgfcm._clustering, data pgfcm._data, goal pgfcm._goal, sample pgfcm._data = NULL,
    correction pgfcm._correction = NULL, anchor pgfcm._moments[] = NULL)
RETURNS pgfcm._solution
LANGUAGE plpgsql STABLE AS $$
DECLARE
    solution pgfcm._solution;
    acceleration pgfcm._acceleration := pgfcm._first_acceleration(clustering, data, sample, goal, anchor);
    loosened pgfcm._data;  -- at this pass's tolerance
    is_rough boolean;      -- so that the loop must not end on it
    extras pgfcm._extras;
    pass pgfcm._pass;
    next pgfcm._clustering;
    step pgfcm._step;
    started timestamptz;
BEGIN
    goal.may_predict := goal.may_predict AND acceleration.coarse_rows IS NOT NULL;
    FOR updates IN 0..goal.max_iter LOOP
        started := clock_timestamp();
        extras := pgfcm._extras_for(clustering, data, goal, solution.step);
        loosened := pgfcm._loosened(data, clustering, pgfcm._affordable_error(goal, solution.step, updates));
        is_rough := loosened.tolerance > data.tolerance AND goal.stop <> 'step';
        pass := CASE WHEN goal.max_size IS NULL THEN pgfcm._sums(loosened, clustering, extras)
                     ELSE pgfcm._bounded_sums(data, clustering, goal) END;            -- E step
        next := pgfcm._m_step(clustering, data, goal, pass, correction);              -- M step
        step := pgfcm._judge(solution, clustering, next, pass, extras, data, sample, goal, correction);
        step.converged := step.converged AND NOT is_rough;
        solution.history := pgfcm._record(solution.history, data, goal, pass, step, started);
        solution.outcome := pgfcm._outcome(clustering, data, goal, extras, pass, step, updates);

        IF solution.outcome IS NULL AND goal.method = 'auto' THEN
            acceleration := pgfcm._accelerate(acceleration, clustering, next, step, solution.step, data, sample, goal,
                                              correction.target IS NOT NULL);
            next := acceleration.next;
            solution.outcome := CASE WHEN acceleration.is_final AND NOT is_rough THEN 'predicted' END;
        END IF;
        next := CASE WHEN pass.prices IS NULL THEN next ELSE pgfcm._at_prices(next, pass.prices) END;
        solution.clustering := clustering;
        solution.step := step;
        EXIT WHEN solution.outcome IS NOT NULL;
        clustering := next;
    END LOOP;
    solution.pass := pass;
    solution.next := next;
    RETURN solution;
END
$$;

-- The same, but an accelerated fit first solves on a coarse sample, where passes are cheap.
CREATE OR REPLACE FUNCTION pgfcm._solve(
    clustering pgfcm._clustering, data pgfcm._data, goal pgfcm._goal, sample pgfcm._data)
RETURNS pgfcm._solution
LANGUAGE plpgsql STABLE AS $$
DECLARE
    coarse_rows CONSTANT float8 := pgfcm._coarse_rows(clustering, data, sample, goal);
    is_last CONSTANT boolean := coarse_rows <= pgfcm._size(sample);  -- it is the sample in memory
    -- Ellipsoids would soon take on the noise of a sample that is too small for them.
    is_sound CONSTANT boolean := pgfcm._is_round(clustering) OR pgfcm._can_correct(clustering, coarse_rows);
    -- The start has been polished on this larger sample already.
    knows_better CONSTANT boolean := data.is_sample AND pgfcm._is_mostly_noise(sample, clustering);
    rough pgfcm._solution;
    anchor pgfcm._moments[];
    solution pgfcm._solution;
BEGIN
    IF coarse_rows IS NOT NULL AND (NOT is_last OR is_sound AND NOT knows_better) THEN
        rough := pgfcm._solve(
            clustering,
            pgfcm._coarse_sample(data, sample, coarse_rows),
            pgfcm._coarse_goal(goal, pgfcm._sampling_error(clustering, coarse_rows) / 10,
                               CASE WHEN NOT is_sound THEN 2 WHEN is_last THEN 60 ELSE 15 END),
            sample);
        IF rough.outcome = 'far_rows' THEN
            RETURN rough;
        END IF;
        clustering := rough.next;
        IF rough.outcome = 'converged' AND NOT is_last THEN
            -- Its last step is too short to matter. Without it, the last pass serves the first correction too.
            clustering.clusters := (rough.clustering).clusters;
            clustering.moments := coalesce((rough.clustering).moments, clustering.moments);
            anchor := (rough.pass).moments;
        END IF;
    END IF;
    solution := pgfcm._iterate(clustering, data, goal, sample, anchor => anchor);
    solution.history := rough.history || solution.history;
    RETURN solution;
END
$$;

-- The history with one more iteration, if the step is one. Its number is given when the model is stored.
CREATE OR REPLACE FUNCTION pgfcm._record(
    history pgfcm._iteration[], data pgfcm._data, goal pgfcm._goal, pass pgfcm._pass, step pgfcm._step,
    started timestamptz)
RETURNS pgfcm._iteration[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Points in memory hold equal rows once.
    n CONSTANT bigint := CASE WHEN pgfcm._is_in_memory(data) AND NOT data.is_sample THEN data.rows ELSE pass.rows END;
BEGIN
    IF step.delta IS NULL OR cardinality(history) = goal.max_iter THEN
        RETURN history;
    END IF;
    history := history || ROW(NULL, n, step.delta, pass.objective,
                              date_part('epoch', clock_timestamp() - started))::pgfcm._iteration;
    PERFORM pgfcm._tell_progress(data.started, started, format(
        'iteration %s on %s rows: delta %s, stops below %s', cardinality(history),
        n, to_char(step.delta, '9.9EEEE')::float8, to_char(goal.eps, '9.9EEEE')::float8));
    RETURN history;
END
$$;
