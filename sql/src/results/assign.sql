-- Scoring a whole table with the layers of the fit.

CREATE OR REPLACE FUNCTION pgfcm._is_unchanged(model_id uuid, fitted_at timestamptz, learnt bigint) RETURNS boolean
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (model.fitted_at, model.learnt) = (_is_unchanged.fitted_at, _is_unchanged.learnt)
    FROM pgfcm._current_model(model_id) AS model;
END;

CREATE OR REPLACE FUNCTION pgfcm._predict_current(
    model_id uuid, features jsonb,
    OUT cluster int, OUT membership float8, OUT memberships float8[], OUT distance float8, OUT imputed int)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model CONSTANT pgfcm._model := pgfcm._current_model(model_id);
BEGIN
    SELECT * INTO cluster, membership, memberships, distance, imputed
    FROM pgfcm._predict(model, pgfcm._point_from_json(model, features));
END
$$;

-- to_jsonb with every digit, which the reader's extra_float_digits might round.
CREATE OR REPLACE FUNCTION pgfcm._exact_jsonb(fields anyelement) RETURNS jsonb
LANGUAGE plpgsql STABLE SET extra_float_digits = 3 AS $$
BEGIN
    RETURN pg_catalog.to_jsonb(fields);
END
$$;

-- A live view's query holds the model's numbers, for speed. Once the model has changed, the other half
-- of its UNION takes over and predicts row by row, so that the view is never out of date.
CREATE OR REPLACE FUNCTION pgfcm._live_sql(model pgfcm._model, source pgfcm._source) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN format($sql$
        SELECT * FROM (%1$s) AS as_assigned
        WHERE (SELECT pgfcm._is_unchanged(%2$L::uuid, %3$L::timestamptz, %4$s::bigint))
        UNION ALL
        SELECT %5$s, %6$s
        FROM %7$s AS source, LATERAL (SELECT %8$s) AS pgfcm_features,
             pgfcm._predict_current(%2$L::uuid, pgfcm._exact_jsonb(pgfcm_features.*)) AS result
        WHERE NOT (SELECT pgfcm._is_unchanged(%2$L::uuid, %3$L::timestamptz, %4$s::bigint))$sql$,
        pgfcm._score_sql(model, source, 'view'), model.id, to_jsonb(model.fitted_at) #>> '{}', model.learnt,
        pgfcm._list(pgfcm._each('source.%I', pgfcm._copied_columns(source))),
        pgfcm._list(pgfcm._each('result.%I', pgfcm._result_names(model))), source.sql,
        pgfcm._list(ARRAY(
            SELECT format('source.%1$I%2$s AS %1$I', name,
                          CASE WHEN kind <> 'real' THEN '' WHEN d IS NULL THEN '::float8' ELSE '::float8[]' END)
            FROM pgfcm._feature_columns(model.features))));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._create_live_view(model pgfcm._model, source pgfcm._source, target text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    has_invoker_views CONSTANT boolean := current_setting('server_version_num')::int >= 150000;
    secured CONSTANT boolean := pgfcm._has_row_security(source.relation);
BEGIN
    IF EXISTS (SELECT FROM pgfcm._relations_behind(source.relation) AS id
               WHERE pgfcm._distribution_column(id) IS NOT NULL) THEN
        RAISE EXCEPTION 'a live view of % would need the model on the workers of Citus', source.sql
            USING ERRCODE = 'feature_not_supported', HINT = 'Assign to a table instead.';
    ELSIF secured AND NOT has_invoker_views THEN
        RAISE EXCEPTION 'before PostgreSQL 15, a view would bypass the row-level security of %', source.sql
            USING ERRCODE = 'feature_not_supported', HINT = 'Assign to a table instead.';
    END IF;
    PERFORM pgfcm._execute(source, format('CREATE OR REPLACE VIEW %s %s AS %s', target,
                                          CASE WHEN has_invoker_views THEN 'WITH (security_invoker)' END,
                                          pgfcm._live_sql(model, source)));
    PERFORM pgfcm._trim_default_grants(target::regclass, source.relation);
EXCEPTION WHEN invalid_table_definition THEN
    RAISE EXCEPTION 'the columns of % would change: %', target, SQLERRM
        USING ERRCODE = 'invalid_table_definition', HINT = 'Drop the view first, or choose another name.';
END
$$;

-- Whether a relation is a live view, or else a table, that pgfcm.assign has made.
CREATE OR REPLACE FUNCTION pgfcm._was_assigned(output regclass, as_view boolean) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF as_view THEN
        RETURN EXISTS (SELECT FROM pg_rewrite JOIN pg_depend ON (classid, objid) = (pg_rewrite.tableoid, pg_rewrite.oid)
                       WHERE ev_class = output AND refobjid = 'pgfcm._predict_current(uuid, jsonb)'::regprocedure);
    END IF;
    RETURN EXISTS (SELECT FROM pg_constraint WHERE oid = pgfcm._marker_of(output) AND conname = 'pgfcm_assigned');
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._assign(
    model_name text, relation regclass, output text, as_view boolean, key text[], schema_name text, replace boolean,
    callers_path text, callers_schemas name[])
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    model pgfcm._model := pgfcm._model_named(model_name);
    source pgfcm._source := pgfcm._open(relation, key, callers_path);
    -- output is a plain name, as a model's is, unless it reads as schema.name and that schema exists.
    parts CONSTANT text[] := regexp_match(output, '^("(?:[^"]|"")+"|[^".\s]+)\.("(?:[^"]|"")+"|[^".\s]+)$');
    table_name text := output;
    result regclass;
    copied text[];
    was_copied text[];
    context text;
BEGIN
    IF schema_name IS NULL AND (parts[1] = 'pg_temp' OR to_regnamespace(parts[1]) IS NOT NULL) THEN
        schema_name := (parse_ident(output))[1];
        table_name := (parse_ident(output))[2];
    END IF;
    PERFORM pgfcm._require(octet_length(table_name) BETWEEN 1 AND 63, format('the output cannot be named %L', output),
                           'Use a name of 1 to 63 bytes.');
    schema_name := pgfcm._target_schema(schema_name, callers_schemas);
    result := pgfcm._relation(schema_name, table_name);
    IF NOT pgfcm._was_assigned(result, as_view) THEN
        PERFORM pgfcm._check_vacant(schema_name, table_name, NULL,
                                    'Drop it first, or choose another name for the output.');
    ELSIF replace IS NOT TRUE THEN
        RAISE EXCEPTION '% already exists, from an earlier pgfcm.assign', pgfcm._qualified(result)
            USING ERRCODE = 'duplicate_table', HINT = 'Pass replace => true to refresh it, or choose another name.';
    END IF;

    IF key IS NULL AND source.key = '{}' AND model.key <@ ARRAY(SELECT name FROM pgfcm._columns(relation))
       AND (model.options ->> 'key' IS NOT NULL OR pgfcm._identifies(source, model.key))
    THEN
        source.key := model.key;
    END IF;
    PERFORM pgfcm._check_copyable(source);
    model.features := pgfcm._adapt(model.features, source, model_name);
    PERFORM pgfcm._check_domain(pgfcm._data_of(model, source, is_weighted => false));
    IF model.missing = 'error' THEN
        PERFORM pgfcm._require_complete(pgfcm._data_of(model, source, is_weighted => false));
    END IF;

    PERFORM pgfcm._require(result IS NULL OR result NOT IN (SELECT pgfcm._relations_behind(relation)),
                           format('%s cannot be replaced, because the source reads it', pgfcm._qualified(result)),
                           'Choose another name for the output.');
    IF as_view THEN
        PERFORM pgfcm._create_live_view(model, source, format('%I.%I', schema_name, table_name));
    ELSE
        PERFORM pgfcm._tune_workers(source);
        copied := pgfcm._copied_names(pgfcm._copied_columns(source));
        IF result IS NULL THEN
            result := pgfcm._create_results(model, source, schema_name, table_name, 'pgfcm_assigned');
        ELSE
            was_copied := ARRAY(
                SELECT jsonb_array_elements_text(coalesce(pgfcm._note(result, 'copied'), to_jsonb(copied))));
            PERFORM pgfcm._check_refillable(result, was_copied);
            PERFORM pgfcm._refill_results(result, model, source, was_copied);
        END IF;
        PERFORM pgfcm._trim_default_grants(result, relation);
        PERFORM pgfcm._check_gained_columns(result, source, was_copied, key IS NOT NULL);
        PERFORM pgfcm._take_note(result, 'copied', to_jsonb(copied));
    END IF;
    RETURN format('%I.%I', schema_name, table_name);
EXCEPTION WHEN numeric_value_out_of_range THEN
    PERFORM pgfcm._refuse_magnitude(source.sql);
    RAISE;
WHEN syntax_error_or_access_rule_violation THEN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
    PERFORM pgfcm._blame_event_trigger(SQLERRM, context);
    RAISE;
END
$$;
