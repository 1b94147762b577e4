-- Starting and ending a stream.

-- The model adapted to the followed table's columns, without a look at its rows.
CREATE OR REPLACE FUNCTION pgfcm._adapt_to_follow(model pgfcm._model, source pgfcm._source) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
BEGIN
    source.sql := format('(SELECT * FROM %s WHERE false) AS nothing', source.sql);
    RETURN pgfcm._adapt_to_learn(model, source);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._check_followable(relation regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    class CONSTANT pg_class := (SELECT pg_class FROM pg_class WHERE oid = relation);
BEGIN
    IF (class.relkind IN ('r', 'p')) IS NOT TRUE OR pgfcm._distribution_column(relation) IS NOT NULL THEN
        RAISE EXCEPTION '% is not an ordinary or a partitioned table', coalesce(pgfcm._qualified(relation), 'NULL')
            USING ERRCODE = 'wrong_object_type', HINT = 'Pass its new rows to pgfcm.partial_fit instead.';
    -- The trigger runs as the caller, and the table's owner can make it run anything.
    ELSIF NOT (pg_has_role(class.relowner, 'USAGE') AND pg_has_role(class.relowner, current_user, 'USAGE')) THEN
        RAISE EXCEPTION 'only the owner of % may follow it', pgfcm._qualified(relation)
            USING ERRCODE = 'insufficient_privilege',
                  HINT = format('Fit and follow as role %s, or use pgfcm.partial_fit.', class.relowner::regrole);
    ELSIF NOT has_schema_privilege(class.relnamespace, 'CREATE') THEN
        RAISE EXCEPTION 'permission denied to create the trigger function in schema %', class.relnamespace::regnamespace
            USING ERRCODE = 'insufficient_privilege', HINT = 'Following a table takes CREATE on its schema.';
    ELSIF class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = relation) THEN
        RAISE WARNING 'rows inserted into the tables that inherit from % are not queued', pgfcm._qualified(relation)
            USING HINT = 'Pass those to pgfcm.partial_fit.';
    END IF;
END
$$;

-- Under an older snapshot, the rows committed since would be in neither the result nor the queue, or stay there.
CREATE OR REPLACE FUNCTION pgfcm._require_read_committed(action text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
        RAISE EXCEPTION 'cannot % in a % transaction', action, current_setting('transaction_isolation')
            USING ERRCODE = 'invalid_transaction_state', HINT = 'Call it after BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._follow(model text, source regclass, half_life_rows float8, batch_size int)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET datestyle = iso SET jit = off
AS $$
DECLARE
    fitted CONSTANT pgfcm._model := pgfcm._lock_own_model(model);
    followed CONSTANT regclass := pgfcm._followed_table(fitted.id, fitted.owner);
    result CONSTANT regclass := pgfcm._result_table(fitted);
    opened pgfcm._source;
    queued bigint;
    context text;
BEGIN
    batch_size := coalesce(batch_size, 256);
    PERFORM pgfcm._check_pace(batch_size, half_life_rows);
    PERFORM pgfcm._require_within('rows in a batch', batch_size, pgfcm._most_batch_rows(cardinality(fitted.features)),
                                  'Use a smaller batch_size.');
    PERFORM pgfcm._check_followable(source);
    PERFORM pgfcm._require(source IS DISTINCT FROM result, format('model %L cannot follow its own results', model),
                           'Follow the table that it was fitted on.');
    IF followed <> source THEN
        RAISE EXCEPTION 'model % already follows %', quote_literal(model), pgfcm._qualified(followed)
            USING ERRCODE = 'duplicate_object', HINT = 'Call pgfcm.catch_up and pgfcm.unfollow first.';
    END IF;
    opened := pgfcm._open_followed(fitted, source);
    PERFORM pgfcm._adapt_to_follow(fitted, opened);

    IF followed IS NULL THEN
        PERFORM pgfcm._require_read_committed('start following a table');
        PERFORM pgfcm._unfollow(fitted.id, fitted.owner);  -- what is left of a stream whose table is gone
        PERFORM pgfcm._attach(fitted.id, source);
        IF result IS NULL THEN
            RAISE NOTICE 'model % has no result table, so only the rows inserted from now on are queued',
                quote_literal(model);
        ELSE
            queued := pgfcm._execute(opened, format(
                'INSERT INTO pgfcm._queue (model_id, fields) SELECT %L, * FROM (%s) AS unscored',
                fitted.id, pgfcm._unscored_sql(fitted, opened, result)));
            RAISE NOTICE 'model % follows %; queued % rows that its result lacks',
                quote_literal(model), opened.sql, queued
                USING HINT = 'pgfcm.catch_up learns the queued rows.';
        END IF;
    END IF;
    DELETE FROM pgfcm._stream WHERE model_id = fitted.id;
    INSERT INTO pgfcm._stream VALUES (fitted.id, half_life_rows, batch_size);
EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
    PERFORM pgfcm._blame_event_trigger(SQLERRM, context);
    RAISE;
END
$$;

-- Dropping the trigger waits for the transactions that have inserted, so none adds a row afterwards.
CREATE OR REPLACE FUNCTION pgfcm._unfollow(id uuid, owner pgfcm._role) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pgfcm._stream WHERE model_id = _unfollow.id) THEN
        RETURN false;
    END IF;
    PERFORM pgfcm._require_read_committed('stop following a table');
    PERFORM pgfcm._detach(id, owner);
    DELETE FROM pgfcm._queue WHERE model_id = _unfollow.id;
    DELETE FROM pgfcm._stream WHERE model_id = _unfollow.id;
    RETURN true;
END
$$;
