-- Creating and dropping tables of results.

-- Where a new table goes. A role named pgfcm has the product's own schema first on its path.
CREATE OR REPLACE FUNCTION pgfcm._target_schema(wanted text, callers_schemas name[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    target CONSTANT text := coalesce(wanted, (
        SELECT name FROM unnest(callers_schemas) WITH ORDINALITY AS path (name, place)
        WHERE name NOT IN ('pgfcm', 'pgfcm_paper', 'pg_catalog') AND name !~ '^pg_temp_' ORDER BY place LIMIT 1));
BEGIN
    IF target IS NULL OR target <> 'pg_temp' AND to_regnamespace(quote_ident(target)) IS NULL THEN
        RAISE EXCEPTION 'there is no schema % for the results', coalesce(quote_ident(target), 'on the search_path')
            USING ERRCODE = 'invalid_schema_name', HINT = 'Name an existing schema, as in schema => ''public''.';
    END IF;
    RETURN target;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._dependent_views(relation regclass) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT DISTINCT pgfcm._qualified(ev_class)
             FROM pg_depend JOIN pg_rewrite ON (classid, objid) = (pg_rewrite.tableoid, pg_rewrite.oid)
             WHERE refclassid = 'pg_class'::regclass AND refobjid = relation AND ev_class <> relation);

-- Refuses a name that anything but the given table of pgfcm's own has, or that the caller may not create.
CREATE OR REPLACE FUNCTION pgfcm._check_vacant(schema_name text, table_name text, own regclass, hint text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    occupant CONSTANT regclass := pgfcm._relation(schema_name, table_name);
BEGIN
    IF occupant IS NOT NULL AND occupant IS DISTINCT FROM own THEN
        RAISE EXCEPTION '% already exists, and is not this model''s to replace', pgfcm._qualified(occupant)
            USING ERRCODE = 'duplicate_table', HINT = hint;
    ELSIF occupant IS NULL AND schema_name <> 'pg_temp' AND NOT has_schema_privilege(schema_name, 'CREATE') THEN
        RAISE EXCEPTION 'permission denied to create the results in schema %', quote_ident(schema_name)
            USING ERRCODE = 'insufficient_privilege', HINT = 'Name another one, as in schema => ''mine''.';
    END IF;
END
$$;

-- A new table of the source's results, on the source's shards if it has any. The marker names a constraint by
-- which pgfcm knows the table again.
CREATE OR REPLACE FUNCTION pgfcm._create_results(
    model pgfcm._model, source pgfcm._source, schema_name text, table_name text, marker text)
RETURNS regclass
LANGUAGE plpgsql AS $$
DECLARE
    target CONSTANT text := format('%I.%I', schema_name, table_name);
    query CONSTANT text := pgfcm._score_sql(model, source);
    copied CONSTANT text[] := pgfcm._copied_columns(source);
BEGIN
    IF source.distribution_column IS NULL THEN
        PERFORM pgfcm._execute(source, format('CREATE TABLE %s AS %s', target, query));
    ELSE
        PERFORM pgfcm._execute(source, format('CREATE TABLE %s AS %s WITH NO DATA', target, query));
        EXECUTE format('SELECT create_distributed_table(%L, %L, colocate_with => %L)', target,
                       (pgfcm._copied_names(copied))[array_position(copied, source.distribution_column)], source.sql);
        PERFORM pgfcm._execute(source, format('INSERT INTO %s %s', target, query));
    END IF;
    EXECUTE format('ALTER TABLE %s ADD CONSTRAINT %I CHECK (true) NOT VALID', target, marker);
    -- Without this, a publication of all tables would refuse a DELETE.
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', target);
    RETURN target::regclass;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._drop_results(result regclass, why text) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    views CONSTANT text[] := pgfcm._dependent_views(result);
BEGIN
    IF views <> '{}' THEN
        RAISE EXCEPTION '% %, but views depend on it: %', pgfcm._qualified(result), why, pgfcm._some(views)
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Drop those views first.';
    END IF;
    EXECUTE format('DROP TABLE %s RESTRICT', pgfcm._qualified(result));
END
$$;

-- Whether a fit's objective can be added up from its result table.
CREATE OR REPLACE FUNCTION pgfcm._results_give_objective(clustering pgfcm._clustering, space pgfcm._space, store text)
RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN ((clustering).stop <> 'membership' OR pgfcm._is_round(clustering))
   AND store <> 'none' AND (space).weight_column IS NULL
   AND coalesce((space).fences, '{}') = '{}' AND pgfcm._q_from_result_sql((space).metric, (space).unit) IS NOT NULL;

-- A row's part of the objective, from the columns of such a table.
CREATE OR REPLACE FUNCTION pgfcm._stored_loss_sql(model pgfcm._model) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (model).covariance IS NULL THEN concat(pgfcm._q_from_result_sql((model).metric, (model).unit),
                                                      ' * membership ^ ' || pgfcm._literal((model).m - 1))
            ELSE format('(%s)[cluster] + %s * distance * distance%s',
                        pgfcm._literal(ARRAY(SELECT bias FROM unnest((model).clusters))),
                        pgfcm._literal((model).clusters[1].gain),
                        CASE WHEN (model).rule <> 'nearest' THEN ' + ln(membership)' END) END;

-- The model with the sizes that its results show, and the objective too if the fit has left that unknown. results
-- stands after FROM, and may read a source.
CREATE OR REPLACE FUNCTION pgfcm._count_results(model pgfcm._model, results text, source pgfcm._source = NULL)
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    figures CONSTANT float8[] := pgfcm._select(NULL::float8[], source, format(
        'SELECT array_agg(ARRAY[coalesce(size, 0), loss] ORDER BY cluster) FROM generate_series(1, %s) AS cluster
         LEFT JOIN (SELECT cluster, count(*) AS size, sum(%s) AS loss FROM %s AS results GROUP BY cluster) AS sizes
         USING (cluster)',
        model.k, CASE WHEN model.objective IS NULL THEN pgfcm._stored_loss_sql(model) ELSE 'NULL::float8' END,
        results));
BEGIN
    SELECT array_agg(figures[j][1] ORDER BY j), coalesce(model.objective, sum(figures[j][2]))
    INTO model.sizes, model.objective
    FROM generate_series(1, model.k) AS j;
    RETURN model;
END
$$;

-- Writes a model's result table, in place of the earlier model's.
CREATE OR REPLACE FUNCTION pgfcm._write_results(model pgfcm._model, source pgfcm._source, earlier pgfcm._model)
RETURNS pgfcm._model
LANGUAGE plpgsql AS $$
DECLARE
    result regclass := pgfcm._result_table(earlier);
    reader pgfcm._role;
BEGIN
    IF result IS NOT NULL AND model.result_schema = earlier.result_schema
       AND pgfcm._is_worth_keeping(result, model, source, earlier.copied)
    THEN
        PERFORM pgfcm._refill_results(result, model, source, earlier.copied);
    ELSE
        PERFORM pgfcm._drop_results(result, 'would move or go');
        IF model.result_schema IS NULL AND model.weight_column IS NULL THEN
            RETURN model;
        ELSIF model.result_schema IS NULL THEN
            -- The fit has added up weights, and sizes are rows.
            RETURN pgfcm._count_results(model, format('(%s)', pgfcm._scores_sql(
                pgfcm._data_of(model, source, is_weighted => false), pgfcm._clustering_of(model), '{cluster}')),
                source);
        END IF;
        result := pgfcm._create_results(model, source, model.result_schema, model.name, pgfcm._marker(model.id));
        FOREACH reader IN ARRAY model.readers LOOP
            PERFORM pgfcm._open_to_reader(model, result, pgfcm._role_id(reader));
        END LOOP;
    END IF;
    PERFORM pgfcm._protect_results(model, result, source.relation);
    PERFORM pgfcm._check_gained_columns(result, source, earlier.copied, model.options ->> 'key' IS NOT NULL);
    RETURN pgfcm._count_results(model, 'ONLY ' || pgfcm._qualified(result));
END
$$;
