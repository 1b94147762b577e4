-- Clears away the types, functions and views of another script, so that this one is free to define them differently.
-- A function or a view that something else needs, such as a user's view or a policy, stays as an empty shell with
-- the same oid, for the new code to fill.
DO $$
DECLARE
    statement text;
    statements text[];
BEGIN
    -- Emptying them unties them from each other.
    statements := ARRAY(
        SELECT format('CREATE OR REPLACE %s %s(%s) %s LANGUAGE plpgsql AS ''BEGIN END''',
                      CASE prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END,
                      format('%s.%I', pronamespace::regnamespace, proname), pg_get_function_arguments(oid),
                      'RETURNS ' || pg_get_function_result(oid))
        FROM pgfcm._object JOIN pg_proc ON oid = CASE kind WHEN 'ROUTINE' THEN to_regprocedure(identity) END
        WHERE replaceable AND prosqlbody IS NOT NULL
        UNION ALL
        SELECT format('CREATE OR REPLACE VIEW %s AS SELECT %s', identity, string_agg(
                   format('NULL::%s %s AS %I', format_type(atttypid, atttypmod),
                          'COLLATE ' || nullif(attcollation, 0)::regcollation, attname), ', ' ORDER BY attnum))
        FROM pgfcm._object JOIN pg_attribute ON attrelid = CASE kind WHEN 'VIEW' THEN to_regclass(identity) END
        WHERE replaceable GROUP BY identity);

    -- Then they go in rounds, because an aggregate still holds its functions.
    LOOP
        FOREACH statement IN ARRAY statements LOOP
            EXECUTE statement;
        END LOOP;
        WITH unneeded AS (
            DELETE FROM pgfcm._object
            WHERE replaceable AND CASE kind
                WHEN 'ROUTINE' THEN NOT EXISTS (
                    SELECT FROM pg_depend
                    WHERE refclassid = 'pg_proc'::regclass AND refobjid = to_regprocedure(identity))
                WHEN 'VIEW' THEN NOT EXISTS (
                    SELECT FROM pg_class AS v JOIN pg_type AS t ON t.oid = v.reltype
                    JOIN pg_rewrite AS own ON ev_class = v.oid AND rulename = '_RETURN'
                    JOIN pg_depend ON refobjid IN (v.oid, t.oid, t.typarray) AND deptype <> 'i' AND objid <> own.oid
                    WHERE v.oid = to_regclass(identity)) END
            RETURNING kind, identity)
        SELECT array_agg(format('DROP %s IF EXISTS %s', kind, identity)) INTO statements FROM unneeded;
        EXIT WHEN statements IS NULL;
    END LOOP;

    WITH types AS (DELETE FROM pgfcm._object WHERE replaceable AND kind = 'TYPE' RETURNING identity)
    SELECT 'DROP TYPE IF EXISTS ' || string_agg(identity, ', ') INTO statement FROM types;
    IF statement IS NOT NULL THEN
        EXECUTE statement;
    END IF;
END
$$;
