-- Drops everything on the installer's list, but never with CASCADE: while an object of a user's
-- depends on pgfcm, this fails and PostgreSQL's error names that object.
CREATE OR REPLACE FUNCTION pgfcm._drop_objects() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
    statements text[];
    blocked text[];
BEGIN
    -- Policies and triggers go first, because they tie a table and a function to each other.
    statements := ARRAY(
        SELECT format('DROP POLICY %I ON %s', polname, polrelid::regclass) FROM pg_policy
        WHERE polrelid::regclass::text IN (SELECT identity FROM pgfcm._object)
        UNION ALL
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
        WHERE tgrelid::regclass::text IN (SELECT identity FROM pgfcm._object) AND NOT tgisinternal
    ) || ARRAY(
        -- A sequence may have gone with its table.
        SELECT format('DROP %s IF EXISTS %s', kind, identity) FROM pgfcm._object
        ORDER BY array_position(ARRAY['VIEW', 'ROUTINE', 'TABLE', 'SEQUENCE', 'TYPE'], kind));

    WHILE cardinality(statements) > 0 LOOP
        blocked := '{}';
        FOREACH statement IN ARRAY statements LOOP
            BEGIN
                EXECUTE statement;
            EXCEPTION WHEN dependent_objects_still_exist THEN
                blocked := blocked || statement;
            END;
        END LOOP;
        IF blocked = statements THEN
            EXECUTE blocked[1];  -- nothing of pgfcm's is in the way any more, so let it fail
        END IF;
        statements := blocked;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm.uninstall(force boolean = false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    installer CONSTANT regrole := (SELECT nspowner FROM pg_namespace WHERE nspname = 'pgfcm');
    -- The schemas of retired functions: see retire.sql.
    attics CONSTANT name[] := ARRAY(
        SELECT nspname FROM pg_namespace WHERE nspname ~ '^pgfcm(_[0-9]+){3}$' AND nspowner = installer);
    signature regprocedure;
    models bigint;
    schema_name name;
    dependents text;
BEGIN
    IF NOT pg_has_role(installer, 'USAGE') THEN
        RAISE EXCEPTION 'role % cannot uninstall pgfcm', quote_ident(current_user)
            USING ERRCODE = 'insufficient_privilege', HINT = format('Connect as %s, which installed it.', installer);
    END IF;

    PERFORM pg_advisory_xact_lock(x'706766636d'::bigint);
    LOCK TABLE pgfcm._model;  -- waits for running fits, so that their models count
    models := (SELECT count(*) FROM pgfcm._model);
    IF models > 0 AND force IS NOT TRUE THEN
        RAISE EXCEPTION 'uninstalling pgfcm would delete % model%', models, CASE WHEN models > 1 THEN 's' ELSE '' END
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'To go ahead, pass --force (in SQL, force => true). Result tables are kept.';
    END IF;

    PERFORM pgfcm._detach_streams();
    BEGIN
        FOR signature IN SELECT oid FROM pg_proc WHERE pronamespace::regnamespace::name = ANY (attics) LOOP
            EXECUTE format('DROP ROUTINE %s', signature);
        END LOOP;
        IF EXISTS (SELECT FROM pg_extension WHERE extname = 'pgfcm') THEN
            DROP EXTENSION pgfcm RESTRICT;
        ELSE
            PERFORM pgfcm._drop_objects();
        END IF;
    EXCEPTION WHEN dependent_objects_still_exist THEN
        GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
        RAISE EXCEPTION 'cannot uninstall pgfcm while other objects depend on it'
            USING ERRCODE = 'dependent_objects_still_exist', DETAIL = dependents,
                  HINT = 'Change or drop those objects first. Nothing was removed.';
    END;

    FOREACH schema_name IN ARRAY attics || '{pgfcm_paper,pgfcm}'::name[] LOOP
        BEGIN
            EXECUTE format('DROP SCHEMA IF EXISTS %I RESTRICT', schema_name);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            RAISE WARNING 'schema % is kept, because it holds objects that are not part of pgfcm', schema_name;
        END;
    END LOOP;
END
$$;

COMMENT ON FUNCTION pgfcm.uninstall(boolean) IS
    'Removes pgfcm and keeps result tables and every other object of its users. While models exist it takes force.';
