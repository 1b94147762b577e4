-- Learning online.

CREATE OR REPLACE FUNCTION pgfcm.partial_fit(
    model text, source regclass, order_by text = NULL, batch_size int = 256, half_life_rows float8 = NULL)
RETURNS bigint
LANGUAGE sql
RETURN pgfcm._partial_fit(model, source, order_by, coalesce(batch_size, 256), half_life_rows,
                          current_setting('search_path'));
COMMENT ON FUNCTION pgfcm.partial_fit IS 'Lets a model learn every row of a table or a view, and returns their number';

CREATE OR REPLACE FUNCTION pgfcm.follow(
    model text, source regclass, half_life_rows float8 = NULL, batch_size int = 256)
RETURNS void
LANGUAGE sql
RETURN pgfcm._follow(model, source, half_life_rows, batch_size);
COMMENT ON FUNCTION pgfcm.follow IS 'Queues a table''s unscored rows, and those inserted later, for pgfcm.catch_up';

CREATE OR REPLACE FUNCTION pgfcm.unfollow(model text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fitted CONSTANT pgfcm._model := pgfcm._lock_model(model);
BEGIN
    IF NOT pgfcm._unfollow(fitted.id, fitted.owner) THEN
        RAISE NOTICE 'model % follows no table', quote_literal(model);
    END IF;
END
$$;
COMMENT ON FUNCTION pgfcm.unfollow IS 'Removes a model''s trigger from the followed table, and empties its queue';

CREATE OR REPLACE FUNCTION pgfcm.catch_up(model text, max_rows bigint = NULL) RETURNS bigint
LANGUAGE sql
RETURN pgfcm._catch_up(model, max_rows);
COMMENT ON FUNCTION pgfcm.catch_up IS 'Learns the queued rows, adds their results, and returns their number';
