-- From a name to a model, and from a model to its tables.
--
-- Whatever a user's view may call sets row_security, which a restore turns off before it fills materialized views.

CREATE OR REPLACE FUNCTION pgfcm._current_model(model_id uuid) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
DECLARE
    model pgfcm._model;
BEGIN
    SELECT * INTO model FROM pgfcm._model WHERE id = model_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the model behind this view is gone, or is not yours to use'
            USING ERRCODE = 'undefined_object', HINT = 'Ask its owner for pgfcm.grant_model, or drop the view.';
    END IF;
    RETURN model;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._model_list() RETURNS TABLE (id uuid, name text)
LANGUAGE sql STABLE ROWS 10 SET row_security = on AS 'SELECT id, name FROM pgfcm._model';

-- The models that row-level security shows to the reader, not to a view's owner. It is inlined, and comparing the
-- names hands a query's "name = ..." on to the list, so that no other model is loaded.
CREATE OR REPLACE FUNCTION pgfcm._visible_models() RETURNS SETOF pgfcm._model
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT model.* FROM pgfcm._model_list() AS listed, pgfcm._current_model(listed.id) AS model
    WHERE model.name = listed.name;
END;

-- A name means the caller's own model, else the only visible one.
CREATE OR REPLACE VIEW pgfcm._named_models AS
SELECT model.*
FROM pgfcm._visible_models() AS model
WHERE pgfcm._is_me(model.owner)
   OR NOT EXISTS (SELECT FROM pgfcm._model_list() AS other WHERE other.name = model.name AND other.id <> model.id);

CREATE OR REPLACE FUNCTION pgfcm._model_named(model_name text) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE SET row_security = on AS $$
DECLARE
    model pgfcm._model;
    visible int := 0;
BEGIN
    FOR model IN SELECT * FROM pgfcm._model WHERE name = model_name LOOP
        IF pgfcm._is_me(model.owner) THEN
            RETURN model;
        END IF;
        visible := visible + 1;
    END LOOP;
    IF visible = 0 THEN
        RAISE EXCEPTION 'there is no model %', quote_nullable(model_name)
            USING ERRCODE = 'undefined_object', HINT = 'pgfcm.models lists the models that you may use.';
    ELSIF visible > 1 THEN
        RAISE EXCEPTION '% roles have a model %', visible, quote_literal(model_name)
            USING ERRCODE = 'ambiguous_alias', HINT = 'SET ROLE to the owner of the one that you mean.';
    END IF;
    RETURN model;
END
$$;

-- Writers of one name take turns, also while there is no row to lock yet.
CREATE OR REPLACE FUNCTION pgfcm._lock_name(owner oid, model_name text) RETURNS void
LANGUAGE sql
RETURN pg_advisory_xact_lock(hashtextextended(format('pgfcm %s', model_name), owner::bigint));

-- The model's latest state, locked until the transaction ends. For its owner only.
CREATE OR REPLACE FUNCTION pgfcm._lock_model(model_name text) RETURNS pgfcm._model
LANGUAGE plpgsql AS $$
DECLARE
    seen CONSTANT pgfcm._model := pgfcm._model_named(model_name);
    model pgfcm._model;
BEGIN
    IF NOT pgfcm._acts_as(seen.owner) AND row_security_active('pgfcm._model') THEN
        RAISE EXCEPTION 'only the owner of model % may change it', quote_literal(model_name)
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'Make a copy of your own with pgfcm.export_model and pgfcm.import_model.';
    END IF;
    PERFORM pgfcm._lock_name(pgfcm._role_id(seen.owner), model_name);
    SELECT * INTO model FROM pgfcm._model WHERE id = seen.id FOR NO KEY UPDATE;
    RETURN CASE WHEN FOUND THEN model ELSE pgfcm._lock_model(model_name) END;
END
$$;

-- The same for work that reads a source into the model or its results. Done by any other role, that would hand
-- the owner what only that role may see, and run the owner's views and triggers with that role's rights.
CREATE OR REPLACE FUNCTION pgfcm._lock_own_model(model_name text) RETURNS pgfcm._model
LANGUAGE plpgsql AS $$
DECLARE
    model CONSTANT pgfcm._model := pgfcm._lock_model(model_name);
BEGIN
    IF NOT pgfcm._is_me(model.owner) THEN
        RAISE EXCEPTION 'model % learns only as its owner', quote_literal(model_name)
            USING ERRCODE = 'insufficient_privilege',
                  HINT = format('Run SET ROLE %I first.', pg_get_userbyid(pgfcm._role_id(model.owner)));
    END IF;
    RETURN model;
END
$$;

-- The caller's own model of that name, if there is one, with the name locked.
CREATE OR REPLACE FUNCTION pgfcm._claim_name(model_name text) RETURNS pgfcm._model
LANGUAGE plpgsql AS $$
DECLARE
    model pgfcm._model;
BEGIN
    PERFORM pgfcm._require(octet_length(model_name) BETWEEN 1 AND 63,
                           format('a model cannot be named %L', model_name), 'Use a name of 1 to 63 bytes.');
    PERFORM pgfcm._lock_name((pgfcm._role_named(current_user)).id, model_name);
    SELECT * INTO model FROM pgfcm._model WHERE name = model_name AND pgfcm._is_me(owner) FOR NO KEY UPDATE;
    RETURN model;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._save(model pgfcm._model) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pgfcm._model AS stored
    SET (name, owner, readers, source_schema, source_name, key, result_schema, copied, features, unit, metric,
         missing, weight_column, store, algorithm, rule, kernel, covariance, k, m, clusters, moments, sizes, n,
         weight, learnt, iterations, converged, objective, history, options, fitted_at, limited_readers, names,
         baseline, transforms)
      = (model.name, model.owner, model.readers, model.source_schema, model.source_name, model.key,
         model.result_schema, model.copied, model.features, model.unit, model.metric, model.missing,
         model.weight_column, model.store, model.algorithm, model.rule, model.kernel, model.covariance, model.k,
         model.m, model.clusters, model.moments, model.sizes, model.n, model.weight, model.learnt,
         model.iterations, model.converged, model.objective, model.history, model.options, model.fitted_at,
         model.limited_readers, model.names, model.baseline, model.transforms)
    WHERE stored.id = model.id;
    IF NOT FOUND THEN
        INSERT INTO pgfcm._model SELECT (model).*;
    END IF;
END
$$;

-- The name of a constraint that ties a result table to its model, through dumps too.
CREATE OR REPLACE FUNCTION pgfcm._marker(model_id uuid) RETURNS text
LANGUAGE sql STABLE
RETURN 'pgfcm_' || replace(model_id::text, '-', '');

-- Whether a type or a function comes with PostgreSQL, and not from a user or an extension.
CREATE OR REPLACE FUNCTION pgfcm._is_built_in(object oid) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN object < 16384::oid;

-- Unlike to_regclass, this needs no rights on the schema.
CREATE OR REPLACE FUNCTION pgfcm._relation(schema_name text, relation_name text) RETURNS regclass
LANGUAGE sql STABLE
RETURN (SELECT oid FROM pg_class
        WHERE relname = relation_name::name
          AND relnamespace = CASE schema_name WHEN 'pg_temp' THEN pg_my_temp_schema()
                                              ELSE to_regnamespace(quote_ident(schema_name))::oid END);

CREATE OR REPLACE FUNCTION pgfcm._schema_of(relation regclass) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN relnamespace = pg_my_temp_schema() THEN 'pg_temp' ELSE nspname::text END
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = relation);

CREATE OR REPLACE FUNCTION pgfcm._name_of(relation regclass) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT relname::text COLLATE "default" FROM pg_class WHERE oid = relation);

CREATE OR REPLACE FUNCTION pgfcm._qualified(relation regclass) RETURNS text
LANGUAGE sql STABLE
RETURN quote_ident(pgfcm._schema_of(relation)) || '.' || quote_ident(pgfcm._name_of(relation));

-- The model's result table; NULL if it has none, or if something else has taken its place.
CREATE OR REPLACE FUNCTION pgfcm._result_table(model pgfcm._model) RETURNS regclass
LANGUAGE sql STABLE
RETURN (SELECT result.oid
        FROM pg_class AS result JOIN pg_constraint AS marker ON marker.conrelid = result.oid
        WHERE result.oid = pgfcm._relation((model).result_schema, (model).name)
          AND result.relkind = 'r' AND result.relowner = pgfcm._role_id((model).owner)
          AND marker.conname = pgfcm._marker((model).id)::name
          AND NOT marker.convalidated);  -- CREATE TABLE ... LIKE validates its copy

CREATE OR REPLACE FUNCTION pgfcm._source_table(model pgfcm._model) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    relation CONSTANT regclass := pgfcm._relation(model.source_schema, model.source_name);
BEGIN
    IF relation IS NULL THEN
        RAISE EXCEPTION 'the source of model % is gone: %', quote_literal(model.name),
            coalesce(quote_ident(model.source_schema) || '.' || quote_ident(model.source_name), 'it was imported')
            USING ERRCODE = 'undefined_table',
                  HINT = 'Score other rows with pgfcm.assign, or make a new model with pgfcm.fit.';
    END IF;
    RETURN relation;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._has_source(model pgfcm._model, source regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(pgfcm._relation((model).source_schema, (model).source_name) = source, false);

-- The table with the model's trigger, if any. No other role can own a function for the model's owner.
CREATE OR REPLACE FUNCTION pgfcm._followed_table(model_id uuid, owner pgfcm._role) RETURNS regclass
LANGUAGE sql STABLE
RETURN (SELECT min(tgrelid) FROM pg_proc JOIN pg_trigger ON tgfoid = pg_proc.oid AND tgname = proname
        WHERE proname = pgfcm._marker(model_id)::name AND proowner = pgfcm._role_id(owner) AND tgparentid = 0);
