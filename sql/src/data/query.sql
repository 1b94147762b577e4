-- Running generated queries that read a source.

-- Lets the functions in a view or a policy find what they find for the caller. The SET clause of the function
-- that calls this one undoes it. Generated SQL is safe under any path: it uses built-in functions either
-- with their exact types or with their schema.
CREATE OR REPLACE FUNCTION pgfcm._use_callers_path(source pgfcm._source) RETURNS text
LANGUAGE sql
RETURN CASE WHEN (source).search_path IS NOT NULL
            THEN set_config('search_path', concat_ws(', ', 'pg_catalog', nullif((source).search_path, '')), true) END;

-- A function's SET clause does not reach Citus's workers, where JIT would compile every pass anew for each shard.
-- There, this lasts until the end of the transaction.
CREATE OR REPLACE FUNCTION pgfcm._tune_workers(source pgfcm._source) RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    propagation CONSTANT text := current_setting('citus.propagate_set_commands', true);
BEGIN
    IF source.distribution_column IS NOT NULL THEN
        SET LOCAL citus.propagate_set_commands = local;
        SET LOCAL jit = off;
        PERFORM set_config('citus.propagate_set_commands', propagation, true);
    END IF;
END
$$;

-- The single value of a generated query, which may refer to points as $1, more numbers as $2 and given rows as $3.
CREATE OR REPLACE FUNCTION pgfcm._select(
    type anyelement, source pgfcm._source, query text, points pgfcm._point[] = NULL, numbers float8[] = NULL)
RETURNS anyelement
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET enable_sort = off                  -- group by hashing
SET jit = off                          -- compiling takes longer than it saves
SET min_parallel_table_scan_size = 0   -- a table of out-of-line arrays looks small
SET parallel_setup_cost = 4000
SET parallel_tuple_cost = 0.002
AS $$
DECLARE
    answer record;
BEGIN
    PERFORM pgfcm._use_callers_path(source);
    EXECUTE pg_catalog.format('SELECT answer FROM (%s) AS query (answer)', query) INTO answer
        USING points, numbers, source.given;
    RETURN answer.answer;
END
$$;

-- Runs a generated statement that writes, and returns its number of rows.
CREATE OR REPLACE FUNCTION pgfcm._execute(source pgfcm._source, statement text) RETURNS bigint
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off
SET max_parallel_maintenance_workers = 0  -- or workers would start for the empty index of a TOAST table
SET min_parallel_table_scan_size = 0
SET parallel_setup_cost = 4000
SET parallel_tuple_cost = 0.002
AS $$
DECLARE
    written bigint;
BEGIN
    PERFORM pgfcm._use_callers_path(source);
    EXECUTE statement;
    GET DIAGNOSTICS written = ROW_COUNT;
    RETURN written;
END
$$;
