-- What pgfcm must remember about a table of results. It is JSON in the comment on the table's marker, so that it
-- follows the table through renames and dumps, and goes with it.

CREATE OR REPLACE FUNCTION pgfcm._marker_of(result regclass) RETURNS oid
LANGUAGE sql STABLE
RETURN (SELECT min(oid) FROM pg_constraint
        WHERE conrelid = result AND conname ~ '^pgfcm_(assigned|[0-9a-f]{32})$' AND NOT convalidated);

-- NULL if there is no such note, as on a view.
CREATE OR REPLACE FUNCTION pgfcm._note(result regclass, topic text) RETURNS jsonb
LANGUAGE sql STABLE
RETURN obj_description(pgfcm._marker_of(result), 'pg_constraint')::jsonb -> topic;

CREATE OR REPLACE FUNCTION pgfcm._take_note(result regclass, topic text, note jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    marker record;
BEGIN
    SELECT conname AS name, coalesce(obj_description(oid, 'pg_constraint'), '{}')::jsonb AS notes INTO marker
    FROM pg_constraint WHERE oid = pgfcm._marker_of(result);
    IF FOUND AND marker.notes -> topic IS DISTINCT FROM note THEN
        EXECUTE format('COMMENT ON CONSTRAINT %I ON %s IS %L', marker.name, pgfcm._qualified(result),
                       marker.notes || jsonb_build_object(topic, note));
    END IF;
END
$$;
