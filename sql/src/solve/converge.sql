-- Solving on a sample and correcting with the table.
--
-- A level takes a pass at clusters c0, and then lets a smaller level, its helper, iterate on the statistics
--     S_helper(c) + S_level(c0) - S_helper(c0).
-- Their fixed point is close to the level's own, and is exactly that once c0 is. The helper has a helper in
-- turn, and the smallest level uses Anderson acceleration.
--
-- Where clusters overlap heavily, the helper's errors are larger than the pull toward the solution, and it
-- wanders. Then its statistics get some extra weight at c0, which damps it, and Anderson acceleration mixes its
-- answers. A helper that fails all the same grows, up to none at all.

-- Iterates on a level from the model's clusters. The statistics are corrected by target, the moments of the level
-- above at c0, less anchor, this level's at c0. Without those, the helper solves first.
--
-- On the table it ends with the report of the final clusters; or with converged NULL, as soon as it meets far rows
-- that might deserve a cluster.
CREATE OR REPLACE FUNCTION pgfcm._descend(
    INOUT model pgfcm._model, data pgfcm._data, level float8, goal pgfcm._goal,
    target pgfcm._moments[] = NULL, anchor pgfcm._moments[] = NULL, OUT pass pgfcm._pass)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    on_table CONSTANT boolean := goal.tolerance IS NULL;
    is_round CONSTANT boolean := model.covariance IS NULL;
    -- Variances add up to half to a pass, so then only one that is likely to be the last collects them.
    cheap_report CONSTANT boolean := NOT is_round OR NOT goal.by_membership AND data.vector_schema IS NULL;
    report boolean := on_table AND cheap_report;
    step pgfcm._stride := ROW(NULL, NULL, NULL, NULL, 1, 0, NULL, 0, 0)::pgfcm._stride;
    last pgfcm._stride;
    started timestamptz;
    watch pgfcm._watch;
    moments pgfcm._moments[];
    next pgfcm._model;
    plain pgfcm._model;  -- where the last plain step led, while the model is a leap beyond that
    memory pgfcm._secant[];
    mixed record;
BEGIN
    step.helper := pgfcm._helper(data, level, goal.by_membership);
    -- Ellipsoids would only take on the noise of a helper that is too small for them.
    IF target IS NULL AND step.helper IS NOT NULL AND (is_round OR pgfcm._can_correct(model, data, step.helper)) THEN
        model := (pgfcm._descend(model, data, step.helper, pgfcm._within(
            goal, 0.1 * pgfcm._sampling_error(model, data, step.helper),
            CASE step.helper WHEN 0 THEN 60 ELSE 15 END))).model;
    END IF;
    step.helper := CASE WHEN pgfcm._can_correct(model, data, step.helper) THEN step.helper END;

    FOR s IN 1..goal.max_iter LOOP
        -- The pass.
        started := clock_timestamp();
        watch.far := CASE WHEN on_table AND s = 1 THEN data.far END;
        watch.separation := CASE WHEN on_table AND is_round AND model.m <= 2
                                 THEN pgfcm._separation(model, data.vector_schema) END;
        pass := pgfcm._run_pass(model, data, level, report, watch);
        -- A spare centroid saves more than a tenth of one cluster's error along one axis.
        IF pass.far > 0.1 / model.k * (CASE WHEN is_round THEN pass.objective / cardinality(model.features)
                                            ELSE data.weight END) THEN
            model.converged := NULL;
            RETURN;
        END IF;
        model.objective := pass.objective;

        -- The plain step.
        moments := pass.moments;
        step.objective := pass.objective;
        IF target IS NOT NULL THEN
            FOR j IN 1..model.k LOOP
                moments[j] := pgfcm._merge(pgfcm._merge(target[j], 1, moments[j]), -1, anchor[j]);
            END LOOP;
            moments := pgfcm._reweigh(moments, 1 / (1 + goal.damping));
            step.objective := pass.objective + pgfcm._pull(target, model.clusters)
                - pgfcm._pull(anchor, model.clusters);
        END IF;
        next := CASE WHEN on_table THEN pgfcm._step(model, data, level, moments)
                     ELSE pgfcm._sample_step(model, pass, moments) END;
        step.movement := pgfcm._movement(model, next, pass.objective);

        -- The stop rule.
        IF NOT on_table THEN
            step.delta := step.movement;
            step.settled := step.movement < goal.tolerance;
        ELSIF goal.by_membership THEN
            step := pgfcm._judge_memberships(step, model, next, data, pass, watch.separation, goal.eps);
        ELSE
            step := pgfcm._judge_objective(step, last, model, pass, goal.eps);
        END IF;
        next := pgfcm._record(next, pass.rows, step.delta, pass.objective, started);
        next.converged := step.settled;

        -- Where to go on from.
        IF step.settled THEN
            IF on_table AND goal.by_membership THEN
                next := pgfcm._at_clusters_of(next, model);  -- the promise is about those that the pass was at
            END IF;
        ELSIF plain.k IS NOT NULL AND pgfcm._is_worse(step, last, goal, is_round, target IS NOT NULL) THEN
            next := pgfcm._at_clusters_of(next, plain);
            step := pgfcm._retreat(step, model, data, level);
            plain := NULL;
            memory := NULL;
        ELSE
            plain := next;
            IF abs(step.movement - last.movement) < 1e-4 * step.movement THEN
                step.helper := NULL;  -- it only undoes each step
                memory := NULL;
            END IF;
            IF step.helper IS NOT NULL THEN
                IF step.damping = 0 AND step.movement > 0.5 * last.movement THEN
                    step.damping := pgfcm._sampling_error(model, data, step.helper);
                END IF;
                next := pgfcm._correct(model, next, data, moments, step, goal);
            END IF;
            IF (step.helper IS NULL OR step.damping > 0) AND pgfcm._repays_mixing(model, data, level) THEN
                mixed := pgfcm._anderson(model, next, memory);
                next := mixed.next;
                memory := mixed.memory;
            END IF;
            plain := CASE WHEN next.clusters <> plain.clusters THEN plain END;
        END IF;
        model := next;
        EXIT WHEN model.converged;

        report := on_table
            AND (cheap_report OR step.delta * coalesce(step.delta / nullif(last.delta, 0), 0.0012) < goal.eps);
        last := step;
    END LOOP;

    IF NOT on_table OR model.converged AND report AND goal.by_membership THEN
        RETURN;
    ELSIF model.converged AND report AND data.rows >= 100000 THEN
        -- The last pass was a short step before the final clusters, and stands in for another.
        pass.objective := pass.objective - step.movement ^ 2 * CASE WHEN is_round THEN pass.objective
                                                                    ELSE 2 * model.clusters[1].gain * data.weight END;
    ELSE
        pass := pgfcm._run_pass(model, data, level, true);
    END IF;
END
$$;

-- Iterates on the table until the algorithm's stop rule holds or, with a tolerance, on any level until a step is
-- shorter than that.
CREATE OR REPLACE FUNCTION pgfcm._converge(
    INOUT model pgfcm._model, data pgfcm._data, level float8, eps float8, max_iter int, tolerance float8 = NULL,
    OUT pass pgfcm._pass)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    solved CONSTANT record := pgfcm._descend(
        model, data, level, ROW((pgfcm._rules(model)).stop = 'membership', eps, max_iter, tolerance, 0)::pgfcm._goal);
BEGIN
    model := solved.model;
    pass := solved.pass;
END
$$;
