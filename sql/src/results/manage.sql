-- Dropping, sharing and handing over models.

CREATE OR REPLACE FUNCTION pgfcm._drop_model(model pgfcm._model) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgfcm._drop_results(pgfcm._result_table(model), 'would go with its model');
    DELETE FROM pgfcm._model WHERE id = model.id;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._existing_role(role_name name) RETURNS pgfcm._role
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF to_regrole(quote_ident(role_name)) IS NULL THEN
        RAISE EXCEPTION 'there is no role %', quote_nullable(role_name)
            USING ERRCODE = 'undefined_object', HINT = 'Give the name of a role as pg_roles has it, without quotes.';
    END IF;
    RETURN pgfcm._role_named(role_name);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._without(roles pgfcm._role[], role oid) RETURNS pgfcm._role[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT other FROM unnest(roles) AS other WHERE pgfcm._role_id(other) IS DISTINCT FROM role);

CREATE OR REPLACE FUNCTION pgfcm._reassign_models(old_owner name, new_owner name) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    heir CONSTANT pgfcm._role := pgfcm._role_named(new_owner);
    model pgfcm._model;
    result regclass;
    moved int := 0;
BEGIN
    FOR model IN
        SELECT * FROM pgfcm._model
        WHERE coalesce((SELECT rolname FROM pg_roles WHERE oid = pgfcm._role_id(owner)), (owner).name::name) = old_owner
        ORDER BY name FOR NO KEY UPDATE
    LOOP
        IF EXISTS (SELECT FROM pgfcm._model
                   WHERE name = model.name AND id <> model.id AND pgfcm._role_id(owner) = heir.id)
        THEN
            RAISE EXCEPTION 'role % already has a model %', new_owner, quote_literal(model.name)
                USING ERRCODE = 'duplicate_object', HINT = 'Drop one of the two first.';
        END IF;
        result := pgfcm._result_table(model);
        IF result IS NOT NULL THEN
            EXECUTE format('ALTER TABLE %s OWNER TO %I', pgfcm._qualified(result), new_owner);
        END IF;
        UPDATE pgfcm._model SET owner = heir WHERE id = model.id;
        moved := moved + 1;
    END LOOP;
    RETURN moved;
END
$$;
