-- The queue: who may use it, and its rows as a source.

-- Made only once, because a policy's DDL would hold up the inserts into every followed table.
DO $$
DECLARE
    owned CONSTANT text := 'model_id IN (SELECT model.id FROM pgfcm._model AS model WHERE pgfcm._acts_as(owner))';
    command text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = 'pgfcm._queue'::regclass) THEN
        EXECUTE format('CREATE POLICY owners ON pgfcm._stream USING (%s)', owned);
        FOREACH command IN ARRAY '{select,update,delete}'::text[] LOOP
            EXECUTE format('CREATE POLICY owners_%s ON pgfcm._queue FOR %1$s USING (%s)', command, owned);
        END LOOP;
        CREATE POLICY senders ON pgfcm._queue FOR INSERT WITH CHECK (sender = current_user);
    END IF;
END
$$;

-- The names under which a model's owner has queued rows: the one it had at the fit, and its present one.
CREATE OR REPLACE FUNCTION pgfcm._senders(owner pgfcm._role) RETURNS name[]
LANGUAGE sql STABLE
RETURN ARRAY[(owner).name::name, (SELECT rolname FROM pg_roles WHERE oid = pgfcm._role_id(owner))];

-- The ids of the oldest rows in a range. A queue's statistics are always stale, so the planner is given no choice.
CREATE OR REPLACE FUNCTION pgfcm._queued_ids(model_id uuid, senders name[], after bigint, last bigint, most bigint)
RETURNS bigint[]
LANGUAGE plpgsql STABLE SET enable_sort = off SET enable_seqscan = off AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM pgfcm._queue AS queue
                 WHERE queue.model_id = _queued_ids.model_id AND id > after AND id <= last AND sender = ANY (senders)
                 ORDER BY id LIMIT most);
END
$$;

-- The condition for the rows with those ids.
CREATE OR REPLACE FUNCTION pgfcm._queued_sql(model pgfcm._model, ids bigint[]) RETURNS text
LANGUAGE sql STABLE
RETURN format('queue.model_id = %L AND queue.sender = ANY (%L::name[]) AND queue.id = ANY (%L::int8[])',
              (model).id, pgfcm._senders((model).owner), ids);

-- Some queued rows as a source, with some of the followed table's columns, and the row's id under the name of the
-- model's marker. With latest, of several rows with one key only the last is there.
--
--   (SELECT queue.id AS pgfcm_1f, id, x FROM (<queue>) AS queue, json_to_record(fields) AS fields (id int, x float8))
CREATE OR REPLACE FUNCTION pgfcm._queued_source(
    model pgfcm._model, source pgfcm._source, columns text[], ids bigint[], latest boolean = false)
RETURNS pgfcm._source
LANGUAGE plpgsql STABLE AS $$
DECLARE
    marker CONSTANT text := pgfcm._marker(model.id);
    key CONSTANT text := CASE WHEN latest THEN pgfcm._list(pgfcm._each('%I', source.key)) END;
    -- A trigger does not see a virtual column, so that is computed again from all the others.
    has_virtual CONSTANT boolean := EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = source.relation AND attname = ANY (columns) AND attgenerated = 'v');
BEGIN
    SELECT format($sql$(
            SELECT %s %s, %s
            FROM (SELECT id, fields FROM pgfcm._queue AS queue WHERE %s) AS queue (%2$s, %2$s_fields),
                 json_to_record(%2$s_fields) AS fields (%5$s) %6$s)$sql$,
        'DISTINCT ON (' || key || ')', marker,
        string_agg(format('%s AS %I',
                          CASE attgenerated WHEN 'v' THEN pg_get_expr(adbin, adrelid) ELSE quote_ident(attname) END,
                          attname), ', '),
        pgfcm._queued_sql(model, ids),
        string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ') FILTER (WHERE attgenerated <> 'v'),
        'ORDER BY ' || key || ', 1 DESC')
    INTO source.sql
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = source.relation AND attnum > 0 AND NOT attisdropped AND (attname = ANY (columns) OR has_virtual);
    source.search_path := NULL;
    RETURN source;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._streams()
RETURNS TABLE (model text, source text, queued bigint, oldest timestamptz, learnt bigint,
               half_life_rows float8, batch_size int)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
BEGIN
    RETURN QUERY
    SELECT fitted.name, pgfcm._qualified(pgfcm._followed_table(fitted.id, fitted.owner)), queue.*, fitted.learnt,
           stream.half_life, stream.batch_size
    FROM pgfcm._stream AS stream JOIN pgfcm._model AS fitted ON fitted.id = stream.model_id,
         LATERAL (SELECT count(*), min(queued_at) FROM pgfcm._queue
                  WHERE model_id = fitted.id AND sender = ANY ((SELECT pgfcm._senders(fitted.owner))::name[])) AS queue;
END
$$;

CREATE OR REPLACE VIEW pgfcm.streams AS SELECT * FROM pgfcm._streams();
COMMENT ON VIEW pgfcm.streams IS 'Your models that follow a table, with the rows that wait and those learnt online';
