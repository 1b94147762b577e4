-- Who may read a result. Every write applies this one rule:
--
--   What default privileges gave is kept only as far as the role has the same on all of the source.
--   What pgfcm.grant_model gave without detail is the key, the cluster, and what the role can read in the source.
--   What the owner gave outright stays, but never comes to cover more of the source's columns unasked.

CREATE OR REPLACE FUNCTION pgfcm._grantee_sql(role oid) RETURNS text
LANGUAGE sql STABLE
RETURN CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END;

-- The grants on a result that came from default privileges. Without a note of them, it is those that the defaults
-- would give now.
CREATE OR REPLACE FUNCTION pgfcm._default_grants(result regclass)
RETURNS TABLE (grantee oid, privilege text, is_grantable boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    noted CONSTANT jsonb := pgfcm._note(result, 'default_grants');
BEGIN
    RETURN QUERY
    SELECT acl.grantee, acl.privilege_type, acl.is_grantable
    FROM pg_class, aclexplode(relacl) AS acl
    WHERE oid = result AND acl.grantee <> relowner AND acl.grantor = relowner
      AND (acl.grantee, acl.privilege_type) IN (
          SELECT pgfcm._role_id(note.role), note.privilege
          FROM jsonb_to_recordset(noted) AS note (role pgfcm._role, privilege text)
          UNION ALL
          SELECT usual.grantee, usual.privilege_type FROM pg_default_acl, aclexplode(defaclacl) AS usual
          WHERE noted IS NULL AND defaclrole = relowner AND defaclobjtype = 'r'
            AND defaclnamespace IN (0, relnamespace));
END
$$;

-- Takes back what default privileges gave beyond a role's rights on the source. The SELECT of a model's readers is
-- not the defaults' to decide.
CREATE OR REPLACE FUNCTION pgfcm._trim_default_grants(result regclass, source regclass, readers oid[] = '{}')
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    given record;
    kept jsonb := '[]'::jsonb;
BEGIN
    FOR given IN
        SELECT * FROM pgfcm._default_grants(result)
        WHERE NOT (privilege = 'SELECT' AND grantee = ANY (readers)) ORDER BY grantee, privilege
    LOOP
        IF NOT (has_table_privilege(given.grantee, source, given.privilege)
                AND pgfcm._reads_all(given.grantee, source))
        THEN
            EXECUTE format('REVOKE %s ON %s FROM %s CASCADE', given.privilege, pgfcm._qualified(result),
                           pgfcm._grantee_sql(given.grantee));
            IF given.privilege = 'SELECT' THEN
                RAISE NOTICE '% may not read %, because it cannot read all of %',
                    pgfcm._grantee_sql(given.grantee), pgfcm._qualified(result), pgfcm._qualified(source)
                    USING HINT = 'Default privileges do not apply. To share it, use pgfcm.grant_model or GRANT.';
            END IF;
            CONTINUE;
        ELSIF given.is_grantable
              AND NOT has_table_privilege(given.grantee, source, given.privilege || ' WITH GRANT OPTION') THEN
            EXECUTE format('REVOKE GRANT OPTION FOR %s ON %s FROM %s CASCADE', given.privilege,
                           pgfcm._qualified(result), pgfcm._grantee_sql(given.grantee));
        END IF;
        kept := kept || jsonb_build_object(
            'role', ROW(given.grantee, pg_get_userbyid(given.grantee), pgfcm._home())::pgfcm._role,
            'privilege', given.privilege);
    END LOOP;
    PERFORM pgfcm._take_note(result, 'default_grants', kept);
END
$$;

-- The columns of its result that a model shows to one of its readers; NULL for the whole table. Distances and
-- memberships would give the features away.
CREATE OR REPLACE FUNCTION pgfcm._shown_columns(model pgfcm._model, result regclass, role oid) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    source CONSTANT regclass := pgfcm._relation(model.source_schema, model.source_name);
    followed CONSTANT regclass := coalesce(pgfcm._followed_table(model.id, model.owner), source);
    readable text[];
BEGIN
    IF role <> ALL (pgfcm._role_ids(model.limited_readers))
       OR pgfcm._reads_all(role, source) AND pgfcm._reads_all(role, followed) THEN
        RETURN NULL;
    END IF;
    readable := ARRAY(SELECT unnest(pgfcm._readable_columns(role, source))
                      INTERSECT SELECT unnest(pgfcm._readable_columns(role, followed)));
    RETURN ARRAY(
        SELECT name FROM pgfcm._columns(result)
        WHERE CASE WHEN name = 'cluster' THEN true
                   WHEN name = ANY (model.copied)
                       THEN name = ANY (pgfcm._copied_names(model.key) || pgfcm._copied_names(readable))
                   WHEN name = ANY (pgfcm._result_columns()) THEN readable @> pgfcm._column_names(model.features) END);
END
$$;

-- Gives one of a model's readers just those columns, and says so if that is news.
CREATE OR REPLACE FUNCTION pgfcm._open_to_reader(model pgfcm._model, result regclass, role oid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    target CONSTANT text := pgfcm._qualified(result);
    shown text[];
    has_table boolean;
    has_columns text[];
BEGIN
    IF result IS NULL OR role = pgfcm._role_id(model.owner) OR NOT EXISTS (SELECT FROM pg_roles WHERE oid = role) THEN
        RETURN;
    END IF;
    shown := pgfcm._shown_columns(model, result, role);
    has_table := EXISTS (SELECT FROM pg_class, aclexplode(relacl)
                         WHERE oid = result AND grantee = role AND privilege_type = 'SELECT');
    has_columns := ARRAY(SELECT attname FROM pg_attribute, aclexplode(attacl)
                         WHERE attrelid = result AND grantee = role AND privilege_type = 'SELECT' AND NOT attisdropped
                         ORDER BY attnum);
    IF shown IS NULL AND NOT has_table THEN
        EXECUTE format('GRANT SELECT ON %s TO %s', target, role::regrole);
    ELSIF shown IS NOT NULL AND (has_table OR has_columns <> shown) THEN
        EXECUTE format('REVOKE SELECT ON %1$s FROM %2$s CASCADE; GRANT SELECT (%3$s) ON %1$s TO %2$s',
                       target, role::regrole, pgfcm._list(pgfcm._each('%I', shown)));
        RAISE NOTICE 'role % cannot read all of the source, so it gets only these columns of %: %',
            role::regrole, target, pgfcm._some(shown)
            USING HINT = 'pgfcm.grant_model with detail => true gives the rest, which can reveal the features.';
    END IF;
END
$$;

-- Applies the rule to a model's result, which has just got rows from this source.
CREATE OR REPLACE FUNCTION pgfcm._protect_results(model pgfcm._model, result regclass, source regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgfcm._trim_default_grants(result, source, pgfcm._role_ids(model.readers));
    PERFORM pgfcm._open_to_reader(model, result, role) FROM unnest(pgfcm._role_ids(model.limited_readers)) AS role;
END
$$;

-- Refuses a result that now copies more of the source than it did, if that shows a role something new. The owner
-- asks for columns by naming them as the key.
CREATE OR REPLACE FUNCTION pgfcm._check_gained_columns(
    result regclass, source pgfcm._source, was_copied text[], key_was_named boolean)
RETURNS void
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    copied CONSTANT text[] := pgfcm._copied_columns(source);
    gained CONSTANT text[] := ARRAY(
        SELECT name FROM unnest(copied, pgfcm._copied_names(copied)) AS pair (name, copy)
        WHERE copy <> ALL (was_copied) AND NOT (key_was_named AND name = ANY (source.key)));
    outsider oid;
BEGIN
    SELECT grantee INTO outsider FROM pg_class, aclexplode(relacl)
    WHERE gained <> '{}' AND oid = result AND grantee <> relowner AND privilege_type = 'SELECT'
      AND NOT pgfcm._readable_columns(grantee, source.relation) @> gained;
    IF FOUND THEN
        RAISE EXCEPTION '% is shared with %, and would gain these columns of the source: %',
            pgfcm._qualified(result), pgfcm._grantee_sql(outsider), pgfcm._some(gained)
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Give the source its key back, name one with key => ARRAY[...], or revoke that grant first.';
    END IF;
END
$$;
