-- Whether a role could see for itself what a result tells about its source. In doubt it could not.

CREATE OR REPLACE FUNCTION pgfcm._has_row_security(source regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pgfcm._relations_behind(source) AS id JOIN pg_class ON oid = id WHERE relrowsecurity);

-- Whether two roles that may read a source might get different rows: through a policy, a foreign table's user
-- mapping, or a view that asks who is reading. Any function of a user's could ask that.
CREATE OR REPLACE FUNCTION pgfcm._depends_on_reader(source regclass) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- In a view's stored tree, the operations before the ninth are CURRENT_DATE and its like.
    role_keyword CONSTANT text := 'SQLVALUEFUNCTION :op (9|1[0-9]) ';
    session_function CONSTANT text := '^(current_|has_|inet_|pg_|row_security|ts_stat)|user|_to_xml';
BEGIN
    RETURN pgfcm._has_row_security(source) OR EXISTS (
        SELECT FROM pgfcm._relations_behind(source) AS id
        JOIN pg_class ON pg_class.oid = id
        LEFT JOIN pg_rewrite ON ev_class = id AND ev_type = '1' AND relkind = 'v'
        WHERE relkind = 'f' OR ev_action::text ~ role_keyword OR EXISTS (
            SELECT FROM regexp_matches(ev_action::text, ':(?:op|agg|win)?(?:funcid|fnoid) ([0-9]+)', 'g') AS call
            JOIN pg_proc AS called ON called.oid = call[1]::oid
            JOIN pg_language ON pg_language.oid = prolang
            WHERE CASE WHEN pgfcm._is_built_in(called.oid) THEN provolatile <> 'i' AND proname ~ session_function
                       ELSE provolatile <> 'i' OR lanname <> 'c' END));
END
$$;

-- Those of a source's columns that a role can read in every row. Role 0 is PUBLIC.
CREATE OR REPLACE FUNCTION pgfcm._readable_columns(role oid, source regclass) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pgfcm._depends_on_reader(source) OR EXISTS (
        -- A security_invoker view also takes rights on what it reads.
        SELECT FROM pgfcm._relations_behind(source) AS id JOIN pg_class ON oid = id,
                    pg_options_to_table(reloptions), pgfcm._relations_behind(id) AS behind
        WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END
          AND behind <> id AND NOT has_table_privilege(role, behind, 'SELECT'))
    THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(SELECT attname FROM pg_attribute JOIN pg_class ON oid = attrelid
                 WHERE attrelid = source AND attnum > 0 AND has_schema_privilege(role, relnamespace, 'USAGE')
                   AND has_column_privilege(role, attrelid, attnum, 'SELECT'));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._reads_all(role oid, source regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN source IS NOT NULL AND pgfcm._readable_columns(role, source) @> ARRAY(SELECT name FROM pgfcm._columns(source));
