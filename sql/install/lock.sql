-- Part of frame.sql. Replacing a view needs it alone. Taking the views one by one could deadlock with a query
-- that reads two, and waiting behind a long transaction would queue every later reader. So take them
-- all at once, in short attempts, for as long as lock_timeout allows.
DECLARE
    callers_timeout CONSTANT text := current_setting('lock_timeout');
    deadline CONSTANT timestamptz := clock_timestamp() + nullif(callers_timeout::interval, '0');
    relation text;
BEGIN
    PERFORM set_config('lock_timeout', '50ms', true);
    LOOP
        BEGIN
            FOR relation IN SELECT identity FROM pgfcm._object WHERE kind = 'VIEW' LOOP
                -- Unlike LOCK, this does not go on to what the view reads.
                EXECUTE format('ALTER VIEW IF EXISTS %s OWNER TO CURRENT_USER', relation);
            END LOOP;
            -- A running fit would lose its types.
            IF is_new AND installed IS NOT NULL THEN
                relation := 'pgfcm._model';
                LOCK pgfcm._model;
            END IF;
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > deadline THEN
                RAISE EXCEPTION 'another transaction has kept % in use for over %', relation, callers_timeout
                    USING ERRCODE = 'lock_not_available', HINT = 'Try again when it has ended, or raise lock_timeout.';
            END IF;
            PERFORM pg_sleep(0.2);
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', callers_timeout, true);
END;
