-- PL/pgSQL reads its string constants when a session first calls it, and backslashes in them must mean the same
-- in every session. The functions through which callers enter are those that pin their search_path.
DO $$
DECLARE
    routine text;
BEGIN
    FOR routine IN
        SELECT identity FROM pgfcm._written_objects()
        JOIN pg_proc ON oid = CASE kind WHEN 'ROUTINE' THEN to_regprocedure(identity) END
        WHERE proconfig::text LIKE '%search_path=%'
    LOOP
        EXECUTE format('ALTER ROUTINE %s SET standard_conforming_strings = on', routine);
    END LOOP;
END
$$;
