-- Scoring a whole table with the layers of the fit.

CREATE OR REPLACE FUNCTION pgfcm._current_model(model_id uuid) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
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
             pgfcm._predict_current(%2$L::uuid, pg_catalog.to_jsonb(pgfcm_features.*)) AS result
        WHERE NOT (SELECT pgfcm._is_unchanged(%2$L::uuid, %3$L::timestamptz, %4$s::bigint))$sql$,
        pgfcm._score_sql(model, source, is_lateral => true), model.id, to_jsonb(model.fitted_at) #>> '{}', model.learnt,
        pgfcm._list(pgfcm._each('source.%I', pgfcm._copied_columns(source))),
        pgfcm._list(pgfcm._each('result.%I', pgfcm._result_names(model))), source.sql,
        pgfcm._list(ARRAY(SELECT format('source.%I', name) FROM pgfcm._feature_columns(model.features))));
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
    PERFORM pgfcm._execute(source, format('CREATE VIEW %s %s AS %s', target,
                                          CASE WHEN has_invoker_views THEN 'WITH (security_invoker)' END,
                                          pgfcm._live_sql(model, source)));
    PERFORM pgfcm._protect(target::regclass, source.relation);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._assign(
    model_name text, relation regclass, output text, as_view boolean, key text[], schema_name text,
    callers_path text, callers_schemas name[])
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    model pgfcm._model := pgfcm._model_named(model_name);
    source pgfcm._source := pgfcm._open(relation, key, callers_path);
    -- A name, as for a model, or one with a schema that exists.
    parts CONSTANT text[] := regexp_match(output, '^("(?:[^"]|"")+"|[^".\s]+)\.("(?:[^"]|"")+"|[^".\s]+)$');
    table_name text := output;
    rows pgfcm._rows;
BEGIN
    IF schema_name IS NULL AND (parts[1] = 'pg_temp' OR to_regnamespace(parts[1]) IS NOT NULL) THEN
        schema_name := (parse_ident(output))[1];
        table_name := (parse_ident(output))[2];
    END IF;
    PERFORM pgfcm._require(octet_length(table_name) BETWEEN 1 AND 63, format('the output cannot be named %L', output),
                           'Use a name of 1 to 63 bytes.');
    schema_name := pgfcm._target_schema(schema_name, callers_schemas);
    PERFORM pgfcm._check_vacant(schema_name, table_name, NULL, 'Drop it first, or choose another name for the output.');

    IF key IS NULL AND source.key = '{}' AND model.key <@ ARRAY(SELECT name FROM pgfcm._columns(relation)) THEN
        source.key := model.key;
    END IF;
    PERFORM pgfcm._check_copyable(source);
    model := pgfcm._adapt(model, source);
    model.weight_column := NULL;
    IF model.missing = 'error' THEN
        rows := pgfcm._read(model, source);
        IF pgfcm._select(NULL::boolean, source, format('SELECT true FROM %s WHERE (%s) IS NOT TRUE LIMIT 1',
                                                       pgfcm._from(rows), pgfcm._complete_sql(rows))) THEN
            PERFORM pgfcm._refuse_missing(model, source, 'rows hold');
        END IF;
    END IF;

    IF as_view THEN
        PERFORM pgfcm._create_live_view(model, source, format('%I.%I', schema_name, table_name));
    ELSE
        PERFORM pgfcm._tune_workers(source);
        PERFORM pgfcm._create_results(model, source, schema_name, table_name);
    END IF;
    RETURN format('%I.%I', schema_name, table_name);
EXCEPTION WHEN numeric_value_out_of_range THEN
    PERFORM pgfcm._refuse_magnitude(source.sql);
    RAISE;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm.assign(
    model text, source regclass, output text, as_view boolean = false, key text[] = NULL, schema name = NULL)
RETURNS text
LANGUAGE sql
RETURN pgfcm._assign(model, source, output, as_view, key, schema, current_setting('search_path'),
                     current_schemas(false));
COMMENT ON FUNCTION pgfcm.assign IS
    'Scores the rows of a table or a view into a new table or a live view, and returns its name';

CREATE OR REPLACE FUNCTION pgfcm.explain(model text, citus boolean = false) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    fitted CONSTANT pgfcm._model := pgfcm._model_named(model);
    rows CONSTANT pgfcm._rows := pgfcm._scale(
        pgfcm._read(fitted, pgfcm._open(pgfcm._source_table(fitted), '{}', NULL), is_lateral => citus), fitted);
BEGIN
    RETURN pgfcm._sums_sql(rows, fitted, pgfcm._pivots(fitted, rows.shape), false);
END
$$;
COMMENT ON FUNCTION pgfcm.explain IS
    'The SQL of one pass over a model''s source, for EXPLAIN; with citus, in the form for shards';
