-- A fit from end to end: check, claim the name, prepare, solve, number, write, tell.

-- Advice that the fitted model calls for.
CREATE OR REPLACE FUNCTION pgfcm._advise(model pgfcm._model, options pgfcm._options) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    slow CONSTANT interval := interval '5 seconds';
    largest record;
BEGIN
    IF options.scale = 'none' AND model.covariance IS NULL AND model.metric = 'euclidean'
       AND model.features[cardinality(model.features)].slot > 1
    THEN
        SELECT column_name, sum(variance) / nullif(sum(sum(variance)) OVER (), 0) AS share INTO largest
        FROM unnest(model.features) GROUP BY column_name ORDER BY 2 DESC NULLS LAST LIMIT 1;
        IF largest.share > 0.8 THEN
            RAISE NOTICE 'column % holds % of the variance, so it decides the clusters',
                largest.column_name, format('%s%%', floor(100 * largest.share))
                USING HINT = 'pgfcm.fit standardizes the columns, so that each has a say.';
        END IF;
    END IF;
    IF clock_timestamp() - model.fitted_at > slow AND options.method = 'auto' AND cardinality(model.features) > 2
       AND pgfcm._usable_vector_schema() IS NULL AND coalesce(current_setting('pgfcm.plan', true), '') = ''
       AND EXISTS (SELECT FROM pg_available_extensions
                   WHERE name = 'vector' AND installed_version IS NULL AND default_version !~ '^0[.][0-6][.]')
    THEN
        RAISE NOTICE 'this fit would be faster with pgvector, which the server has'
            USING HINT = 'Run CREATE EXTENSION vector. pgfcm then uses it for any columns.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._announce(
    model pgfcm._model, options pgfcm._options, earlier pgfcm._model, is_refit boolean, note text)
RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    placed CONSTANT bigint := (SELECT sum(size) FROM unnest(model.sizes) AS size);
BEGIN
    RAISE NOTICE '% clusters from % rows in %; %', model.k, model.n,
        concat(pgfcm._how_many(model.iterations, 'iteration'),
               CASE WHEN options.m IS NULL THEN ' with m = ' || model.m::real END),
        CASE WHEN model.result_schema IS NULL THEN format('the model is %s', model.name)
             ELSE format('results are in %I.%I', model.result_schema, model.name) END
        USING DETAIL = concat_ws(' ', note,
            CASE WHEN model.result_schema IS NOT NULL AND placed > model.n
                 THEN format('The sizes add up to %s, because rows outside the fit get a cluster too.', placed) END,
            CASE WHEN model.key = '{}' AND model.result_schema IS NOT NULL
                 THEN 'The source has no key, so the result copies every column.' END,
            CASE WHEN is_refit THEN 'Replaced the earlier model, and kept its cluster numbers.'
                 WHEN earlier.id IS NOT NULL THEN 'Replaced the earlier model.' END);
    IF NOT is_refit AND pgfcm._given_names(earlier) <> '{}' THEN
        RAISE WARNING 'dropped the names of the earlier model''s clusters: %', pgfcm._list(pgfcm._given_names(earlier))
            USING DETAIL = 'Names are kept only by a fit with the same source, k and columns.',
                  HINT = 'Name the new clusters with pgfcm.name_cluster.';
    END IF;
    PERFORM pgfcm._advise(model, options);
END
$$;

-- Fits, stores the model and its results, and returns its name. earlier is the caller's model of that name, if any.
-- Only pgfcm.refit gives kept: the model whose k, columns and transforms stay, and in whose schema the results go.
CREATE OR REPLACE FUNCTION pgfcm._fit(
    relation regclass, options pgfcm._options, replace boolean, callers_path text, callers_schemas name[],
    kept pgfcm._model = NULL, max_moved float8 = NULL)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    -- A guessed key is put to the test below, once it is safe to read the source.
    source pgfcm._source := pgfcm._open(relation, coalesce(options.key, pgfcm._key_columns(relation)), callers_path);
    model_name text;
    asked jsonb;
    moves pgfcm._moves;
    numbers int[];
    copy text;
    result_schema text;
    earlier pgfcm._model;
    earlier_result regclass;
    is_refit boolean;
    trained record;
    model pgfcm._model;
    context text;
BEGIN
    options := pgfcm._checked(options);
    asked := to_jsonb(options);
    model_name := coalesce(kept.name, options.name, pgfcm._default_name(relation, options.algorithm));
    earlier := pgfcm._claim_name(model_name);
    earlier_result := pgfcm._result_table(earlier);
    IF options.store <> 'none' THEN
        result_schema := pgfcm._target_schema(options.schema, callers_schemas);
        PERFORM pgfcm._check_vacant(result_schema, model_name, earlier_result,
                                    'Call pgfcm.fit with another name, as in name => ''my_clusters''.');
    END IF;
    is_refit := kept.id IS NOT NULL OR pgfcm._is_refit(earlier, relation, options, result_schema);
    IF earlier.id IS NOT NULL AND replace IS NOT TRUE THEN
        PERFORM pgfcm._check_replaceable(earlier, relation, is_refit);
    END IF;
    IF earlier_result IS NOT NULL THEN
        PERFORM pgfcm._check_refillable(earlier_result, earlier.copied);
        PERFORM pgfcm._require(earlier_result NOT IN (SELECT pgfcm._relations_behind(relation)),
                               format('model %L cannot replace the results that it reads', model_name),
                               'Use another name.');
    END IF;

    IF pgfcm._is_unsteady(relation) OR pgfcm._fits_a_copy(earlier, source) THEN
        copy := format('pg_temp.%I', pgfcm._marker(gen_random_uuid()));
        PERFORM pgfcm._execute(source, format('CREATE TABLE %s AS %s', copy, pgfcm._copy_sql(earlier, source)));
        source.sql := copy;
    END IF;
    PERFORM pgfcm._tune_workers(source);
    IF options.key IS NULL THEN
        source.key := pgfcm._find_key(source, coalesce(kept.key, '{}'));
    END IF;
    IF options.store <> 'none' THEN
        PERFORM pgfcm._check_copyable(source);
    END IF;
    IF kept.id IS NOT NULL THEN
        options := pgfcm._keep_choices(options, kept);
    END IF;
    PERFORM pgfcm._require(max_moved IS NULL OR pgfcm._shares_key(earlier, source),
                           format('max_moved needs model %L to have a result table with its source''s key', model_name),
                           'Without a key there is no telling which rows move. Leave max_moved out.');
    -- One statement, so that a stream's queue loses just the rows that the fit sees.
    WITH emptied AS (DELETE FROM pgfcm._queue WHERE model_id = earlier.id AND copy IS NULL)
    SELECT * INTO trained FROM pgfcm._train(source, options, CASE WHEN is_refit THEN earlier END);

    model := trained.model;
    model.id := coalesce(earlier.id, gen_random_uuid());
    model.name := model_name;
    model.owner := pgfcm._role_named(current_user);
    model.readers := coalesce(earlier.readers, '{}');
    model.limited_readers := earlier.limited_readers;
    model.source_schema := pgfcm._schema_of(relation);
    model.source_name := pgfcm._name_of(relation);
    model.result_schema := result_schema;
    model.copied := pgfcm._copied_names(pgfcm._copied_columns(source));
    model.store := options.store;
    model.learnt := 0;
    model.options := asked;
    IF kept.id IS NOT NULL AND kept.transforms IS NULL THEN
        model.transforms := NULL;  -- so that the next refit keeps 0.1.0's scaling too
    END IF;
    is_refit := is_refit AND model.k = earlier.k;
    IF NOT is_refit AND pgfcm._inherits_names(model, earlier, relation) THEN
        model := pgfcm._renumber(model, pgfcm._order_as_before(model, earlier));
        is_refit := true;
    END IF;
    IF is_refit THEN
        model.names := earlier.names;
        IF pgfcm._shares_key(earlier, source) THEN
            moves := pgfcm._count_moves(model, source, earlier);
            numbers := pgfcm._order_by_shared_rows(moves, model.k);
            model := pgfcm._renumber(model, numbers);
            moves.to_clusters := ARRAY(SELECT array_position(numbers, j) FROM unnest(moves.to_clusters) AS j);
            PERFORM pgfcm._check_moved(moves, max_moved, model_name);
        END IF;
    ELSE
        DELETE FROM pgfcm._moves WHERE model_id = earlier.id;
    END IF;
    model := pgfcm._write_results(model, source, earlier);
    PERFORM pgfcm._save(model);
    PERFORM pgfcm._record_moves(moves);

    IF copy IS NOT NULL THEN
        EXECUTE format('DROP TABLE %s', copy);
    END IF;
    PERFORM pgfcm._announce(model, options, earlier, is_refit, trained.note);
    RETURN model_name;
EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
    PERFORM pgfcm._blame_event_trigger(SQLERRM, context);
    RAISE;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._refit(model_name text, max_moved float8, callers_path text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model CONSTANT pgfcm._model := pgfcm._lock_own_model(model_name);
BEGIN
    PERFORM pgfcm._require(coalesce(max_moved, 0) BETWEEN 0 AND 1,
                           format('max_moved must be from 0 to 1, not %s', max_moved), 'It is a share of the rows.');
    RETURN pgfcm._fit(pgfcm._source_table(model), jsonb_populate_record(NULL::pgfcm._options, model.options),
                      true, callers_path, ARRAY[model.result_schema], model, max_moved);
END
$$;
