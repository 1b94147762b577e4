-- What a fit tells about its iterations.

-- Adds an iteration to the history, of which a model keeps the last thousand, and now and then tells the caller.
CREATE OR REPLACE FUNCTION pgfcm._record(
    model pgfcm._model, n bigint, delta float8, objective float8, started timestamptz)
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    now CONSTANT float8 := date_part('epoch', clock_timestamp() - model.fitted_at);
    seconds CONSTANT float8 := date_part('epoch', clock_timestamp() - started);
BEGIN
    model.iterations := coalesce(model.iterations, 0) + 1;
    model.history := model.history[cardinality(model.history) - 998:]
                     || ROW(model.iterations, n, delta, objective, seconds)::pgfcm._iteration;
    IF floor(now / 2) > floor((now - seconds) / 2) THEN
        RAISE NOTICE 'iteration % on % rows: delta %, stops below %',
            model.iterations, n, to_char(delta, '9.9EEEE')::float8, model.options ->> 'eps'
            USING ERRCODE = '00P01';
    END IF;
    RETURN model;
END
$$;
