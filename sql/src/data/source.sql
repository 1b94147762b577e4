-- Opening a source and running queries that read it.

CREATE OR REPLACE FUNCTION pgfcm._distribution_column(relation regclass) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    shard_map CONSTANT regclass := to_regclass('pg_catalog.pg_dist_partition');
    name text;
BEGIN
    IF shard_map IS NOT NULL THEN
        EXECUTE format('SELECT column_to_column_name(logicalrelid, partkey) FROM %s
                        WHERE logicalrelid = $1 AND partkey IS NOT NULL', shard_map)
        INTO name USING relation;
    END IF;
    RETURN name;
END
$$;

-- pgfcm's own code runs under a pinned search_path, which public functions set after noting the caller's.
CREATE OR REPLACE FUNCTION pgfcm._open(relation regclass, key text[], callers_path text) RETURNS pgfcm._source
LANGUAGE plpgsql STABLE AS $$
DECLARE
    class pg_class;
    source pgfcm._source;
BEGIN
    SELECT * INTO class FROM pg_class WHERE oid = relation;
    IF NOT FOUND OR class.relkind NOT IN ('r', 'p', 'v', 'm', 'f') THEN
        RAISE EXCEPTION '% is not a table or a view', coalesce(relation::text, 'NULL')
            USING ERRCODE = 'wrong_object_type', HINT = 'Pass the name of a table or a view as the source.';
    END IF;
    source.relation := relation;
    source.sql := pgfcm._qualified(relation);
    source.search_path := CASE WHEN class.relkind = 'v' OR class.relrowsecurity THEN callers_path END;
    source.distribution_column := pgfcm._distribution_column(relation);
    source.key := coalesce(pgfcm._resolve_columns(relation, key), pgfcm._find_key(source));
    RETURN source;
END
$$;

-- The source and everything that it reads through views, inheritance and partitions.
CREATE OR REPLACE FUNCTION pgfcm._relations_behind(relation regclass) RETURNS SETOF oid
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE reached (id) AS (
        SELECT relation::oid
        UNION
        SELECT next.id FROM reached, LATERAL (
            SELECT refobjid FROM pg_rewrite JOIN pg_depend ON (classid, objid) = (pg_rewrite.tableoid, pg_rewrite.oid)
            WHERE ev_class = reached.id AND ev_type = '1' AND refclassid = 'pg_class'::regclass
            UNION ALL
            SELECT inhrelid FROM pg_inherits WHERE inhparent = reached.id
        ) AS next (id))
    SELECT id FROM reached;
END;

-- Whether two reads under one snapshot might give different rows.
CREATE OR REPLACE FUNCTION pgfcm._is_unsteady(relation regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM pgfcm._relations_behind(relation) AS id
    JOIN pg_class ON pg_class.oid = id
    LEFT JOIN pg_rewrite ON ev_class = id AND ev_type = '1' AND relkind = 'v'
    WHERE relkind = 'f'
       OR ev_action::text ~ '\{TABLESAMPLECLAUSE|:limitCount \{'
       OR EXISTS (SELECT FROM regexp_matches(ev_action::text, ':(?:op)?funcid (\d+)', 'g') AS call
                  WHERE (SELECT provolatile FROM pg_proc WHERE oid = call[1]::oid) = 'v'));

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

-- The single value of a generated query, which may refer to a sample as $1 and to more numbers as $2.
CREATE OR REPLACE FUNCTION pgfcm._select(
    type anyelement, source pgfcm._source, query text, sample pgfcm._row[] = NULL, numbers float8[] = NULL)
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
    EXECUTE pg_catalog.format('SELECT answer FROM (%s) AS query (answer)', query) INTO answer USING sample, numbers;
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
