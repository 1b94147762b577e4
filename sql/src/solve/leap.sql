-- Going further than a plain step.

-- A helper's answer to the level above, whose pass at the model's clusters found moments and led to next.
CREATE OR REPLACE FUNCTION pgfcm._consult(
    model pgfcm._model, next pgfcm._model, data pgfcm._data, helper float8, moments pgfcm._moments[],
    goal pgfcm._goal)
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
BEGIN
    FOR j IN 1..model.k LOOP
        EXIT WHEN goal.damping = 0;
        moments[j] := pgfcm._merge(moments[j], goal.damping,
                                   CASE WHEN model.covariance IS NOT NULL THEN model.moments[j]
            ELSE ROW(moments[j].weight, model.clusters[j].centroid, NULL)::pgfcm._moments END);
    END LOOP;
    RETURN (pgfcm._descend(next, data, helper, goal, moments, (pgfcm._run_pass(model, data, helper)).moments)).model;
END
$$;

-- The model after the plain step to next and the helper's answer, converged if that answer is final.
--
-- An answer is good to a fraction of what it adds to the step. So it is final if that is within a sample's
-- tolerance, or if all of it gains no more than a rule on the objective allows. Where clusters lie apart it
-- adds next to nothing, which even the sample in memory can tell.
CREATE OR REPLACE FUNCTION pgfcm._correct(
    model pgfcm._model, next pgfcm._model, data pgfcm._data, moments pgfcm._moments[], step pgfcm._stride,
    goal pgfcm._goal)
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    on_table CONSTANT boolean := goal.tolerance IS NULL;
    may_end CONSTANT boolean := step.damping = 0
        AND NOT (on_table AND (goal.by_membership OR step.delta > 300 * goal.eps));
    helper float8;
    fineness float8;
    answer pgfcm._model;
    added float8;
BEGIN
    FOREACH helper IN ARRAY CASE WHEN on_table AND may_end AND step.helper > 0 AND pgfcm._can_correct(model, data, 0)
                                 THEN ARRAY[0, step.helper] ELSE ARRAY[step.helper] END
    LOOP
        fineness := least(pgfcm._sampling_error(model, data, helper) * CASE step.damping WHEN 0 THEN 0.3 ELSE 3 END,
                          0.3);
        answer := pgfcm._consult(model, next, data, helper, moments, pgfcm._within(
            goal, fineness * step.movement, CASE helper WHEN 0 THEN 12 ELSE 5 END, step.damping));
        added := CASE WHEN may_end AND NOT goal.by_membership THEN pgfcm._movement(next, answer, model.objective) END;
        IF model.rule = 'softmax' THEN
            added := added
                * least(4 * pgfcm._sampling_error(model, data, helper), 1);  -- soft boundaries: a small fraction
        END IF;
        answer.converged := may_end AND coalesce(CASE
            WHEN on_table THEN answer.converged
                AND added ^ 2 <= goal.eps * CASE helper WHEN step.helper THEN 1 ELSE 0.05 END
            ELSE step.movement < 10 * goal.tolerance OR added < 2 * goal.tolerance END, false);
        EXIT WHEN answer.converged;
    END LOOP;
    RETURN answer;
END
$$;

-- Whether a leap made things worse. The objective tells, except for ellipsoids: on a corrected level theirs is
-- unknown, and those that stop on memberships need not lower it at each step. There it takes a longer step,
-- which alone would also mark the escape from a saddle.
CREATE OR REPLACE FUNCTION pgfcm._is_worse(
    step pgfcm._stride, last pgfcm._stride, goal pgfcm._goal, is_round boolean, corrected boolean)
RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN is_round OR NOT corrected AND NOT (goal).by_membership
            THEN (step).objective - (last).objective > 1e-8 * abs((step).objective)
            ELSE (step).movement > 1.5 * (last).movement AND (corrected OR (step).objective > (last).objective) END;

-- After a leap that made things worse: damp the helper more, and at every third failure take a larger one.
CREATE OR REPLACE FUNCTION pgfcm._retreat(step pgfcm._stride, model pgfcm._model, data pgfcm._data, level float8)
RETURNS pgfcm._stride
LANGUAGE plpgsql STABLE AS $$
BEGIN
    step.movement := NULL;
    step.failures := step.failures + 1;
    step.damping := greatest(3 * step.damping, pgfcm._sampling_error(model, data, step.helper));
    IF step.failures % 3 = 0 THEN
        step.helper := pgfcm._larger_helper(data, level, step.helper);
        step.damping := 0;
    END IF;
    RETURN step;
END
$$;
