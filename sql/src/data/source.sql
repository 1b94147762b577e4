-- Opening a source.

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
