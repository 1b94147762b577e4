-- Learning the queued rows. They are learnt, scored and taken off the queue in one transaction, under the model's
-- lock, so each counts exactly once. No position is kept between calls, because ids commit out of order.

-- Refuses rows that were queued while one of the columns had another name, or did not exist.
CREATE OR REPLACE FUNCTION pgfcm._check_fields(model pgfcm._model, columns text[], ids bigint[]) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    absent text;
BEGIN
    EXECUTE format(
        'SELECT name FROM (SELECT CASE %s END FROM pgfcm._queue AS queue WHERE %s OFFSET 0) AS absent (name)
         WHERE name IS NOT NULL LIMIT 1',
        (SELECT string_agg(format('WHEN strpos(fields::text, %L) = 0 THEN %L', to_json(name) || ':'::text, name), ' ')
         FROM unnest(columns) AS name),
        pgfcm._queued_sql(model, ids))
    INTO absent;
    IF absent IS NOT NULL THEN
        RAISE EXCEPTION 'rows were queued for model % while its table had no column %',
            quote_literal(model.name), absent
            USING ERRCODE = 'undefined_column',
                  HINT = 'Call pgfcm.refit, or pgfcm.unfollow and pgfcm.follow to queue again what the result lacks.';
    END IF;
END
$$;

-- Learns some queued rows, and adds their results under the clusters that they have led to.
CREATE OR REPLACE FUNCTION pgfcm._learn_queued(
    learning pgfcm._learning, model pgfcm._model, source pgfcm._source, stream pgfcm._stream, ids bigint[])
RETURNS pgfcm._learning
LANGUAGE plpgsql AS $$
DECLARE
    result CONSTANT regclass := pgfcm._result_table(model);
    replace CONSTANT boolean := pgfcm._replaces_results(model, source);
    columns CONSTANT text[] := array_remove(pgfcm._column_names(model.features) || model.weight_column, NULL);
    sizes CONSTANT bigint[] := learning.sizes;
BEGIN
    PERFORM pgfcm._check_fields(model, columns || CASE WHEN model.key <> '{}' THEN source.key END, ids);
    learning := pgfcm._learn_source(
        learning, model, pgfcm._queued_source(model, source, columns, ids), ARRAY[pgfcm._marker(model.id)], NULL,
        stream.batch_size, stream.half_life);
    IF result IS NOT NULL THEN
        IF replace THEN
            PERFORM pgfcm._index_results(result, pgfcm._result_key(model, source));
        END IF;
        model.clusters := (learning.clustering).clusters;
        model.moments := (learning.clustering).moments;
        learning.sizes := pgfcm._plus(sizes, 1, pgfcm._append_results(
            model, pgfcm._queued_source(model, source, columns || source.key, ids, replace), result, replace));
    END IF;
    RETURN learning;
END
$$;

-- Works through the rows that are queued now, in parts. A part is about a half-life at most, so that its results
-- come from clusters that still remember it. One bad row must not stop the stream for good: a part that fails on
-- its values is halved until that row is alone, and is left out.
CREATE OR REPLACE FUNCTION pgfcm._drain(model pgfcm._model, source pgfcm._source, stream pgfcm._stream, max_rows bigint)
RETURNS pgfcm._learning
LANGUAGE plpgsql AS $$
DECLARE
    senders CONSTANT name[] := pgfcm._senders(model.owner);
    last CONSTANT bigint := (SELECT max(id) FROM pgfcm._queue WHERE model_id = model.id);
    full_size CONSTANT bigint :=
        stream.batch_size * ceil(greatest(least(stream.half_life, 16384), 256) / stream.batch_size);
    size bigint := full_size;
    after bigint := 0;
    ids bigint[];
    learning pgfcm._learning := pgfcm._nothing_learnt(pgfcm._clustering_of(model));
BEGIN
    LOOP
        ids := pgfcm._queued_ids(model.id, senders, after, last, least(size, max_rows - learning.learnt));
        EXIT WHEN ids = '{}';
        BEGIN
            learning := pgfcm._learn_queued(learning, model, source, stream, ids);
            size := least(2 * size, full_size);
        EXCEPTION WHEN data_exception THEN
            PERFORM pgfcm._release_prepared();
            size := greatest(cardinality(ids) / 2, 1);
            CONTINUE WHEN cardinality(ids) > 1;
            size := full_size;
            learning.wild := learning.wild + 1;
            learning.error := coalesce(learning.error, SQLERRM);
        END;
        EXECUTE format('DELETE FROM pgfcm._queue AS queue WHERE %s', pgfcm._queued_sql(model, ids));
        after := ids[cardinality(ids)];
    END LOOP;
    RETURN learning;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._catch_up(model text, max_rows bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    fitted CONSTANT pgfcm._model := pgfcm._lock_own_model(model);
    started CONSTANT timestamptz := clock_timestamp();
    stream CONSTANT pgfcm._stream := (SELECT _stream FROM pgfcm._stream WHERE model_id = fitted.id);
    relation CONSTANT regclass := pgfcm._followed_table(fitted.id, fitted.owner);
    source pgfcm._source;
    learning pgfcm._learning;
BEGIN
    PERFORM pgfcm._require(coalesce(max_rows, 1) >= 1, format('max_rows must be at least 1, not %s', max_rows),
                           'Leave it out to learn all that is queued.');
    IF stream.model_id IS NULL OR relation IS NULL THEN
        RAISE EXCEPTION 'model % follows no table%', quote_literal(model),
            CASE WHEN stream.model_id IS NULL THEN '' ELSE ' any more: the table or its trigger is gone' END
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Call pgfcm.follow first.';
    END IF;
    source := pgfcm._open_followed(fitted, relation);
    learning := pgfcm._drain(pgfcm._adapt_to_follow(fitted, source), source, stream, max_rows);

    IF learning.unfit + learning.wild > 0 THEN
        RAISE WARNING 'left out % queued rows that model % cannot learn',
            learning.unfit + learning.wild, quote_literal(model)
            USING DETAIL = format('The first: %s.', coalesce(
                      CASE WHEN learning.unfit > 0
                           THEN format('column %s holds the weight %s',
                                       fitted.weight_column, coalesce(learning.unfit_weight::text, 'NULL')) END,
                      pgfcm._blame(fitted, learning.wild_point),
                      learning.error)),
                  HINT = 'Correct them in the table. The next pgfcm.refit learns them.';
    END IF;
    IF learning.incomplete > 0 AND fitted.missing = 'error' THEN
        RAISE WARNING 'skipped % queued rows that hold NULL, NaN or infinity', learning.incomplete
            USING ERRCODE = 'null_value_not_allowed', HINT = 'Their results are NULL.';
    ELSIF learning.incomplete > 0 THEN
        RAISE NOTICE 'skipped % rows with missing values', learning.incomplete;
    END IF;
    PERFORM pgfcm._save_learning(fitted, learning, started);
    RETURN learning.learnt;
END
$$;
