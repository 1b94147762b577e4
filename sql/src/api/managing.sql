-- Dropping, sharing and moving models.

CREATE OR REPLACE FUNCTION pgfcm.drop_model(model text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pgfcm._drop_model(pgfcm._lock_model(model));
END
$$;
COMMENT ON FUNCTION pgfcm.drop_model IS 'Drops a model and its result table';

CREATE OR REPLACE FUNCTION pgfcm.grant_model(model text, role name, detail boolean = false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shared pgfcm._model := pgfcm._lock_model(model);
    reader CONSTANT pgfcm._role := pgfcm._existing_role(role);
BEGIN
    UPDATE pgfcm._model
    SET readers = pgfcm._without(readers, reader.id) || reader,
        limited_readers = pgfcm._without(limited_readers, reader.id)
                          || CASE WHEN detail IS NOT TRUE THEN ARRAY[reader] END
    WHERE id = shared.id RETURNING * INTO shared;
    PERFORM pgfcm._open_to_reader(shared, pgfcm._result_table(shared), reader.id);
END
$$;
COMMENT ON FUNCTION pgfcm.grant_model IS
    'Lets a role read a model and each row''s cluster; with detail, all of the result table';

CREATE OR REPLACE FUNCTION pgfcm.revoke_model(model text, role name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shared CONSTANT pgfcm._model := pgfcm._lock_model(model);
    reader CONSTANT pgfcm._role := pgfcm._existing_role(role);
    result CONSTANT regclass := pgfcm._result_table(shared);
BEGIN
    UPDATE pgfcm._model
    SET readers = pgfcm._without(readers, reader.id), limited_readers = pgfcm._without(limited_readers, reader.id)
    WHERE id = shared.id;
    IF result IS NOT NULL AND reader.id <> pgfcm._role_id(shared.owner) THEN
        EXECUTE format('REVOKE SELECT ON %s FROM %I', pgfcm._qualified(result), role);
    END IF;
END
$$;
COMMENT ON FUNCTION pgfcm.revoke_model IS 'Takes back what pgfcm.grant_model gave';

CREATE OR REPLACE FUNCTION pgfcm.reassign_models(old_owner name, new_owner name) RETURNS int
LANGUAGE sql
RETURN pgfcm._reassign_models(old_owner, new_owner);
COMMENT ON FUNCTION pgfcm.reassign_models IS 'Gives one role''s models to another, as REASSIGN OWNED does for tables';

CREATE OR REPLACE FUNCTION pgfcm.export_model(model text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    exported pgfcm._model := pgfcm._model_named(model);
BEGIN
    exported.options := exported.options - '{name,schema,columns,exclude,key,centroids,log}'::text[];
    RETURN jsonb_build_object('format', pgfcm._export_format(exported))
        || to_jsonb(exported)
           - '{id,owner,readers,limited_readers,source_schema,source_name,key,result_schema,copied}'::text[]
           - '{rule,kernel}'::text[];
END
$$;
COMMENT ON FUNCTION pgfcm.export_model IS 'A model as JSON, for pgfcm.import_model';

CREATE OR REPLACE FUNCTION pgfcm.import_model(model jsonb, name text = NULL, replace boolean = false) RETURNS text
LANGUAGE sql
RETURN pgfcm._import_model(model, name, replace);
COMMENT ON FUNCTION pgfcm.import_model IS 'Stores a model from pgfcm.export_model, and returns its name';
