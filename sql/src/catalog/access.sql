-- Who may read and change a model.

-- Tells this installation from a restored copy of it, where roles have other oids.
CREATE OR REPLACE FUNCTION pgfcm._home() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    system bigint;
BEGIN
    IF has_function_privilege('pg_control_system()', 'EXECUTE') THEN
        system := (pg_control_system()).system_identifier;
    END IF;
    RETURN format('%s/%s', system, 'pgfcm._model'::regclass::oid);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._role_named(name text) RETURNS pgfcm._role
LANGUAGE sql STABLE
RETURN ROW(quote_ident(name)::regrole::oid, name, pgfcm._home())::pgfcm._role;

-- The oid follows a renamed role, and the name a restored one. A dropped role's is nobody's.
CREATE OR REPLACE FUNCTION pgfcm._role_id(role pgfcm._role) RETURNS oid
LANGUAGE sql STABLE
RETURN CASE WHEN pg_get_userbyid((role).id)::text = (role).name THEN (role).id
            WHEN (role).home = pgfcm._home() THEN (role).id
            ELSE to_regrole(quote_ident((role).name))::oid END;

CREATE OR REPLACE FUNCTION pgfcm._role_ids(roles pgfcm._role[]) RETURNS oid[]
LANGUAGE sql STABLE
RETURN array_remove(ARRAY(SELECT pgfcm._role_id(role) FROM unnest(roles) AS role), NULL);

CREATE OR REPLACE FUNCTION pgfcm._is_me(role pgfcm._role) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(pg_get_userbyid(pgfcm._role_id(role)) = current_user, false);

CREATE OR REPLACE FUNCTION pgfcm._acts_as(role pgfcm._role) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(pg_has_role(pgfcm._role_id(role), 'USAGE'), false);

CREATE OR REPLACE FUNCTION pgfcm._acts_as_any(roles pgfcm._role[]) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM unnest(roles) AS role WHERE pgfcm._acts_as(role));

-- Made only once, because a policy's DDL would wait for every running fit.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = 'pgfcm._model'::regclass) THEN
        CREATE POLICY owners ON pgfcm._model USING (pgfcm._acts_as(owner));
        CREATE POLICY readers ON pgfcm._model FOR SELECT
            USING (readers <> '{}' AND pgfcm._acts_as_any(readers));
    END IF;
END
$$;
