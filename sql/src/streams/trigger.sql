-- The trigger on a followed table. It and its function are named as the model's marker. The function stands in the
-- table's schema and runs as the model's owner, so whoever inserts needs no rights on pgfcm.

-- A row as JSON, with the values of all but built-in types as text. A type's own cast to JSON, such as a
-- geometry's, may fail or round.
CREATE OR REPLACE FUNCTION pgfcm._exact_json(fields anyelement) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    query CONSTANT text := (
        SELECT format('SELECT to_json(fields.*) FROM (SELECT %s) AS fields', string_agg(format(
                   CASE WHEN NOT pgfcm._is_built_in(atttypid) AND NOT pgfcm._is_built_in(pgfcm._base_type(atttypid))
                        THEN 'CASE WHEN num_nulls(($1).%1$I) = 0 THEN concat(($1).%1$I) END AS %1$I'
                        ELSE '($1).%I' END, attname), ', '))
        FROM pg_attribute
        WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(fields))
          AND attnum > 0 AND NOT attisdropped);
    result json;
BEGIN
    EXECUTE query INTO result USING fields;
    RETURN result;
END
$$;

-- The function that turns a table's row into JSON: that one if need be, or else the quicker to_json.
CREATE OR REPLACE FUNCTION pgfcm._json_function(relation regclass) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN EXISTS (SELECT FROM pgfcm._columns(relation) AS c
                         JOIN pg_type ON pg_type.oid = c.type
                         JOIN pg_cast ON castsource IN (c.type, typelem)
                         WHERE NOT pgfcm._is_built_in(c.type) AND casttarget = 'json'::regtype)
            THEN 'pgfcm._exact_json' ELSE 'to_json' END;

-- The function names no column and reads no table, so neither DDL nor an old snapshot can make it fail or miss a row.
CREATE OR REPLACE FUNCTION pgfcm._create_trigger_function(model_id uuid, relation regclass) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    signature CONSTANT text := format('%I.%I()', pgfcm._schema_of(relation), pgfcm._marker(model_id));
    grantee text;
BEGIN
    EXECUTE format($sql$
        CREATE FUNCTION %s RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
        SET search_path = pg_catalog, pg_temp SET row_security = on SET extra_float_digits = 3 SET datestyle = iso
        AS $body$
        BEGIN
            IF has_schema_privilege('pgfcm', 'USAGE') THEN
                IF has_table_privilege('pgfcm._queue', 'INSERT') THEN
                    INSERT INTO pgfcm._queue (model_id, fields) VALUES (%L, %s(NEW));
                    RETURN NULL;
                END IF;
            END IF;
            RAISE WARNING 'a row of %% was not queued, because role %% may not use pgfcm', TG_TABLE_NAME, current_user
                USING HINT = 'Run pgfcm install, and then pgfcm.refit.';
            RETURN NULL;
        END
        $body$;$sql$, signature, model_id, pgfcm._json_function(relation));
    FOR grantee IN
        SELECT 'PUBLIC'
        UNION
        SELECT acl.grantee::regrole::text FROM pg_proc, aclexplode(proacl) AS acl
        WHERE oid = signature::regprocedure AND acl.grantee NOT IN (0, proowner)
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s', signature, grantee);
    END LOOP;
    RETURN signature;
END
$$;

-- Returns the function. It waits for the transactions that have inserted, and holds off inserts until this one ends.
-- A row trigger, unlike a statement's, also sees the inserts that name a partition.
CREATE OR REPLACE FUNCTION pgfcm._attach(model_id uuid, relation regclass) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    signature CONSTANT text := pgfcm._create_trigger_function(model_id, relation);
BEGIN
    -- The condition makes the trigger depend on a domain of pgfcm's, so that dropping that domain drops it.
    EXECUTE format(
        'CREATE TRIGGER %I AFTER INSERT ON %s FOR EACH ROW WHEN (true::pgfcm._following) EXECUTE FUNCTION %s',
        pgfcm._marker(model_id), pgfcm._qualified(relation), signature);
    RETURN signature;
END
$$;

-- Drops the model's trigger function, and with it the trigger. With skip, only if the caller may.
CREATE OR REPLACE FUNCTION pgfcm._detach(model_id uuid, owner pgfcm._role, skip boolean = false) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    function regprocedure;
BEGIN
    FOR function IN
        SELECT oid FROM pg_proc
        WHERE proname = pgfcm._marker(model_id)::name AND prorettype = 'trigger'::regtype
          AND (pg_has_role(proowner, 'USAGE') OR NOT skip AND proowner = pgfcm._role_id(owner))
    LOOP
        EXECUTE format('DROP FUNCTION %s CASCADE', function);
    END LOOP;
END
$$;

-- For pgfcm.uninstall. The installing role may have no right to drop other roles' functions, which then stay and
-- do nothing. Their triggers go with the domain, unless someone has used that for something else.
CREATE OR REPLACE FUNCTION pgfcm._detach_streams() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    PERFORM pgfcm._detach(id, owner, skip => true) FROM pgfcm._stream JOIN pgfcm._model ON id = model_id;
    IF (SELECT bool_and(classid = 'pg_trigger'::regclass) FROM pg_depend
        WHERE refclassid = 'pg_type'::regclass AND refobjid = to_regtype('pgfcm._following') AND deptype = 'n')
    THEN
        IF EXISTS (SELECT FROM pg_extension WHERE extname = 'pgfcm') THEN
            ALTER EXTENSION pgfcm DROP DOMAIN pgfcm._following;
        END IF;
        DROP DOMAIN pgfcm._following CASCADE;
    END IF;
END
$$;
