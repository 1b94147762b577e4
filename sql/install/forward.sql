-- Part of frame.sql. Makes each retired function call its successor, which has its name and takes its arguments.
-- Where there is none, the upgrade fails, and the error names the user's object.
DECLARE
    old record;
BEGIN
    FOR old IN
        SELECT oid::regprocedure AS signature, format(
                   'CREATE OR REPLACE FUNCTION %s.%I(%s) RETURNS %s LANGUAGE sql AS %L', pronamespace::regnamespace,
                   proname, pg_get_function_arguments(oid), pg_get_function_result(oid),
                   format('SELECT %s FROM %s(%s)', coalesce(outputs, '*'), split_part(was.identity, '(', 1), inputs)
               ) AS definition
        FROM jsonb_each_text(retired) AS was (id, identity) JOIN pg_proc ON oid = id::oid,
             LATERAL (SELECT string_agg(format('%I => %1$I', name), ', ') FILTER (WHERE coalesce(mode, 'i') = 'i'),
                             string_agg(quote_ident(name), ', ') FILTER (WHERE mode IN ('o', 't'))
                      FROM unnest(proargnames, proargmodes) AS argument (name, mode)) AS arguments (inputs, outputs)
    LOOP
        BEGIN
            EXECUTE old.definition;
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            EXECUTE format('DROP ROUTINE %s', old.signature);
        END;
        IF as_extension THEN
            EXECUTE format('ALTER EXTENSION pgfcm DROP ROUTINE %s', old.signature);
        END IF;
    END LOOP;
END;
