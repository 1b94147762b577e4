-- What becomes of a stream when its model is fitted again, dropped or given to another role.

-- A fit empties the queue under the very snapshot that it learns from, so a row that commits later stays queued.
-- The result is written later still, and may have that row too. Unless pgfcm.catch_up can replace it by its key,
-- the fit must therefore work on a copy of the source.
CREATE OR REPLACE FUNCTION pgfcm._fits_a_copy(earlier pgfcm._model, source pgfcm._source) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    followed CONSTANT regclass := pgfcm._followed_table(earlier.id, earlier.owner);
BEGIN
    RETURN followed IS NOT NULL
       AND NOT (followed = source.relation AND pgfcm._is_primary_key(source.relation, source.key));
END
$$;

-- The query for a copy of the source, which empties the queue of the earlier model, if that has one.
CREATE OR REPLACE FUNCTION pgfcm._copy_sql(earlier pgfcm._model, source pgfcm._source) RETURNS text
LANGUAGE sql STABLE
RETURN concat((SELECT format('WITH emptied AS (DELETE FROM pgfcm._queue WHERE model_id = %L) ', model_id)
               FROM pgfcm._stream WHERE model_id = (earlier).id),
              'SELECT * FROM ', (source).sql);

CREATE OR REPLACE FUNCTION pgfcm._end_stream() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pgfcm._unfollow(OLD.id, OLD.owner);
    RETURN OLD;
END
$$;

-- The queued rows become the heir's, and so does the trigger function, unless REASSIGN OWNED has seen to that.
CREATE OR REPLACE FUNCTION pgfcm._hand_over_stream() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    heir CONSTANT regrole := pgfcm._role_id(NEW.owner);
    followed CONSTANT regclass := pgfcm._followed_table(NEW.id, OLD.owner);
BEGIN
    IF followed IS NOT NULL AND heir <> pgfcm._role_id(OLD.owner) THEN
        IF heir <> (SELECT relowner FROM pg_class WHERE oid = followed) THEN
            RAISE EXCEPTION 'model % follows %, which role % does not own',
                quote_literal(NEW.name), pgfcm._qualified(followed), heir
                USING ERRCODE = 'object_not_in_prerequisite_state',
                      HINT = 'Hand over the table first, with ALTER TABLE or REASSIGN OWNED, or call pgfcm.unfollow.';
        END IF;
        -- Made anew, because its old owner could have changed it.
        PERFORM pgfcm._detach(NEW.id, OLD.owner);
        EXECUTE format('ALTER FUNCTION %s OWNER TO %s', pgfcm._attach(NEW.id, followed), heir);
    END IF;
    UPDATE pgfcm._queue SET sender = (NEW.owner).name
    WHERE model_id = NEW.id AND sender = ANY (pgfcm._senders(OLD.owner)) AND sender <> (NEW.owner).name;
    RETURN NULL;
END
$$;

-- Made only once, because a trigger's DDL would wait for every running fit.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'pgfcm._model'::regclass AND tgname = 'end_stream') THEN
        CREATE TRIGGER end_stream BEFORE DELETE ON pgfcm._model FOR EACH ROW EXECUTE FUNCTION pgfcm._end_stream();
        CREATE TRIGGER hand_over_stream AFTER UPDATE OF owner ON pgfcm._model FOR EACH ROW
            WHEN (OLD.owner <> NEW.owner) EXECUTE FUNCTION pgfcm._hand_over_stream();
    END IF;
END
$$;
