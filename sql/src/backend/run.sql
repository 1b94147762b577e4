-- Running a pass. A level is a fraction of the table: 1 is all of it, and 0 stands for the sample in memory.

CREATE OR REPLACE FUNCTION pgfcm._in_memory(data pgfcm._data, level float8) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN level = 0 OR (data).whole;

CREATE OR REPLACE FUNCTION pgfcm._level_size(data pgfcm._data, level float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN level = 0 THEN cardinality((data).sample) ELSE (data).rows * level END;

CREATE OR REPLACE FUNCTION pgfcm._level_rows(model pgfcm._model, data pgfcm._data, level float8) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows;
BEGIN
    IF pgfcm._in_memory(data, level) THEN
        RETURN pgfcm._sample_rows(model, data.vector_schema);
    END IF;
    rows := pgfcm._scale(pgfcm._read(model, data.source, '{}', level, data.seed), model);
    -- Citus has no snapshot across shards.
    IF data.rows = data.all_rows AND model.metric = 'euclidean' AND NOT rows.is_lateral THEN
        rows.filter := NULL;  -- the census saw the same rows, and none to skip
    END IF;
    RETURN rows;
END
$$;

-- The value of a query on a level's rows.
CREATE OR REPLACE FUNCTION pgfcm._ask(
    type anyelement, data pgfcm._data, level float8, query text, numbers float8[] = NULL)
RETURNS anyelement
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pgfcm._in_memory(data, level) THEN
        RETURN pgfcm._select(type, NULL, query, data.sample, numbers);
    END IF;
    RETURN pgfcm._select(type, data.source, query, NULL, numbers);
END
$$;

-- One pass at the model's clusters. A sample's weights are scaled up to the table's.
CREATE OR REPLACE FUNCTION pgfcm._run_pass(
    model pgfcm._model, data pgfcm._data, level float8, report boolean = false, watch pgfcm._watch = NULL)
RETURNS pgfcm._pass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows CONSTANT pgfcm._rows := pgfcm._level_rows(model, data, level);
    pivots CONSTANT pgfcm._cluster[] := pgfcm._pivots(model, rows.shape);
    sums CONSTANT pgfcm._sums[] :=
        pgfcm._ask(NULL::pgfcm._sums[], data, level, pgfcm._sums_sql(rows, model, pivots, report, watch));
    scale float8 := 1;
    pass pgfcm._pass;
BEGIN
    IF level < 1 AND NOT data.whole THEN
        scale := coalesce(data.weight / (SELECT nullif(sum(size), 0) FROM unnest(sums)), 1);
    END IF;
    pass := pgfcm._to_pass(sums, model.clusters, pivots, scale);
    IF data.whole THEN
        pass.rows := data.rows;  -- the sample holds equal rows once
    END IF;
    RETURN pass;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._change(model pgfcm._model, data pgfcm._data, level float8, next pgfcm._cluster[])
RETURNS float8
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._ask(NULL::float8, data, level, pgfcm._change_sql(pgfcm._level_rows(model, data, level), model, next));
END
$$;
