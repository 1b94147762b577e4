-- When a fit with method => 'auto' has converged.

-- The least distance between two centroids of a round model.
CREATE OR REPLACE FUNCTION pgfcm._separation(model pgfcm._model, vector_schema text) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    apart CONSTANT float8[] := pgfcm._distance_table(model, model.clusters, vector_schema);
BEGIN
    RETURN (SELECT coalesce(sqrt(min(q)), 1) FROM unnest(apart) WITH ORDINALITY AS pair (q, i)
            WHERE (i - 1) % (model.k + 1) > 0);
END
$$;

-- An upper bound on the change of any membership when round fuzzy clusters move to next, without reading a row.
--
-- Let no centroid move by more than s, and let p = 1 / (m - 1). A row's nearest centroid is at a distance a, and
-- each other at b >= max(a, separation - a). To first order, the logarithm of a ratio of two of its memberships
-- changes by at most 2 p s (1/a + 1/b), and a membership by top (1 - top) times that. The pass's sensitivity is
-- the largest top (1 - top) (1/a + 1/b). The second term covers the higher orders, as long as m <= 2.
CREATE OR REPLACE FUNCTION pgfcm._change_bound(
    model pgfcm._model, pass pgfcm._pass, next pgfcm._cluster[], separation float8)
RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    reach CONSTANT float8 := 2 * pgfcm._sharpness(model.m) * (
        SELECT sqrt(max(pgfcm._distance(next[j].centroid, model.clusters[j].centroid, NULL)))
        FROM generate_series(1, model.k) AS j);
BEGIN
    RETURN least(reach * pass.sensitivity
                 + 4 * reach ^ 2 / greatest(separation ^ 2 / 4 / model.k, pass.closest, 1e-100), 1);
END
$$;

-- The largest change of any membership in the step to next, or an estimate of it that is at least eps.
-- Without a cheap bound it reads the rows, but only when the last known delta per movement gives hope.
CREATE OR REPLACE FUNCTION pgfcm._judge_memberships(
    step pgfcm._stride, model pgfcm._model, next pgfcm._model, data pgfcm._data, pass pgfcm._pass,
    separation float8, eps float8)
RETURNS pgfcm._stride
LANGUAGE plpgsql STABLE AS $$
DECLARE
    level float8;
    must_read boolean;
BEGIN
    IF separation IS NOT NULL THEN
        step.delta := pgfcm._change_bound(model, pass, next.clusters, separation);
        -- The bound can stay loose although the centroids have all but stopped.
        must_read := step.delta >= eps AND step.movement <= greatest(eps / 100, 1e-13);
    ELSE
        step.delta := step.movement * step.delta_per_movement;
        must_read := step.delta < eps;
    END IF;
    IF must_read THEN
        FOREACH level IN ARRAY CASE WHEN data.whole THEN '{1}' ELSE '{0,1}' END::float8[] LOOP
            step.delta := pgfcm._change(model, data, level, next.clusters);
            EXIT WHEN step.delta >= eps;
        END LOOP;
        step.delta_per_movement := step.delta / greatest(step.movement, 1e-100);
    END IF;
    step.settled := step.delta < eps OR step.delta = 0;
    RETURN step;
END
$$;

-- The gain in the objective, from one pass: reassigning the rows gains less than the step itself. Small gains
-- that hardly shrink are a plateau. They add up, so the fit goes on for ten more of them.
CREATE OR REPLACE FUNCTION pgfcm._judge_objective(
    step pgfcm._stride, last pgfcm._stride, model pgfcm._model, pass pgfcm._pass, eps float8)
RETURNS pgfcm._stride
LANGUAGE plpgsql STABLE AS $$
BEGIN
    step.delta := 2 * step.movement ^ 2;
    step.small_gains := step.small_gains + (step.delta <= eps)::int;
    step.settled := step.delta <= greatest(eps, 1e-24)
                    AND (step.small_gains > 10 OR step.delta <= coalesce(0.6 * last.delta, step.delta))
                    AND (model.rule <> 'nearest' OR 0 < ALL (pass.sizes) OR step.delta = 0);
    RETURN step;
END
$$;
