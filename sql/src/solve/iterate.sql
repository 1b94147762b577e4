-- The textbook loop: update, measure, stop. It returns the last pass too, which is at the final clusters.
CREATE OR REPLACE FUNCTION pgfcm._iterate(
    INOUT model pgfcm._model, data pgfcm._data, level float8, eps float8, max_iter int, OUT pass pgfcm._pass)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    stop CONSTANT text := (pgfcm._rules(model)).stop;
    started timestamptz := clock_timestamp();
    previous pgfcm._model;
    delta float8;
BEGIN
    pass := pgfcm._run_pass(model, data, level);
    FOR s IN 1..max_iter LOOP
        model.objective := pass.objective;
        previous := model;
        model := pgfcm._step(model, data, level, pass.moments);
        pass := pgfcm._run_pass(model, data, level, report => true);
        delta := CASE stop WHEN 'membership' THEN pgfcm._change(previous, data, level, model.clusters)
                           WHEN 'relative' THEN (previous.objective - pass.objective) / greatest(pass.objective, 1e-200)
                           ELSE (previous.objective - pass.objective) / data.weight END;
        model := pgfcm._record(model, pass.rows, delta, pass.objective, started);
        started := clock_timestamp();
        model.converged := CASE stop WHEN 'membership' THEN delta < eps OR delta = 0
                                     WHEN 'relative' THEN delta <= eps AND 0 < ALL (pass.sizes) OR pass.objective = 0
                                     ELSE abs(delta) <= greatest(eps, 1e-14) END;
        EXIT WHEN model.converged;
    END LOOP;
    model.objective := pass.objective;
END
$$;
