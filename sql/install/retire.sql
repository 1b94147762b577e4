-- Part of frame.sql. Deals with the shells that the new code will not fill, because it has no such view, or no function
-- with that signature. Users' objects are bound to them, and the installer may have no right to change those. So
-- such a function moves to a schema like pgfcm_0_1_0, where forward.sql makes it call its successor.
DECLARE
    shell record;
    shells CONSTANT jsonb := (
        SELECT jsonb_agg(jsonb_build_object('kind', kind, 'identity', identity, 'id', coalesce(p.oid, v.oid)))
        FROM pgfcm._object
        LEFT JOIN pg_proc AS p ON p.oid = CASE kind WHEN 'ROUTINE' THEN to_regprocedure(identity) END
        LEFT JOIN pg_class AS v ON v.oid = CASE kind WHEN 'VIEW' THEN to_regclass(identity) END
        WHERE replaceable);
    attic CONSTANT text := 'pgfcm_' || replace(installed, '.', '_');
    unfilled text[];
BEGIN
    -- Only running the code tells what it defines, so it is run with the shells out of its way, and undone.
    BEGIN
        FOR shell IN SELECT * FROM jsonb_to_recordset(shells) AS shell (kind text, identity text, id oid) LOOP
            EXECUTE format('ALTER %s %s RENAME TO _shell_%s', shell.kind, shell.identity, shell.id);
        END LOOP;
        FOREACH file IN ARRAY code LOOP
            EXECUTE file;
        END LOOP;
        unfilled := ARRAY(
            SELECT identity FROM jsonb_to_recordset(shells) AS s (kind text, identity text, id oid)
            WHERE CASE kind WHEN 'VIEW' THEN to_regclass(identity) IS NULL ELSE NOT EXISTS (
                SELECT FROM pg_proc WHERE oid = to_regprocedure(identity)
                   AND pg_get_function_identity_arguments(oid) = pg_get_function_identity_arguments(id)
                   AND pg_get_function_result(oid) IS NOT DISTINCT FROM pg_get_function_result(id)) END);
        RAISE SQLSTATE 'PGFCM';
    EXCEPTION WHEN SQLSTATE 'PGFCM' THEN
    END;

    FOR shell IN
        SELECT kind, identity, id FROM jsonb_to_recordset(shells) AS s (kind text, identity text, id oid)
        WHERE identity = ANY (unfilled) ORDER BY kind DESC
    LOOP
        DELETE FROM pgfcm._object WHERE identity = shell.identity;
        IF shell.kind = 'VIEW' THEN
            EXECUTE format('DROP VIEW %s', shell.identity);
            CONTINUE;
        ELSIF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = attic AND pg_get_userbyid(nspowner) = current_user)
        THEN
            EXECUTE format('CREATE SCHEMA %1$I; GRANT USAGE ON SCHEMA %1$I TO PUBLIC', attic);
            EXECUTE format('COMMENT ON SCHEMA %I IS %L', attic,
                           'pgfcm: earlier signatures of functions that other objects are bound to');
            -- So that pg_dump keeps it.
            IF as_extension THEN
                EXECUTE format('ALTER EXTENSION pgfcm DROP SCHEMA %I', attic);
            END IF;
        END IF;
        retired := retired || jsonb_build_object(shell.id, shell.identity);
        EXECUTE format('ALTER ROUTINE %s SET SCHEMA %I', shell.identity, attic);
    END LOOP;
END;
