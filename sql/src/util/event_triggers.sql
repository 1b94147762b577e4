-- An event trigger, such as one that audits DDL, runs under pgfcm's pinned search_path unless it sets its own.
-- Given an error and its context, this blames such a trigger if the error arose in one. install/frame.sql does the
-- same for itself, because a failed install leaves no function to call.
CREATE OR REPLACE FUNCTION pgfcm._blame_event_trigger(message text, context text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    culprit CONSTANT regprocedure := (
        SELECT min(oid) FROM pg_proc
        WHERE prorettype = 'event_trigger'::regtype AND strpos(context, proname || '() line') > 0);
BEGIN
    IF culprit IS NOT NULL THEN
        RAISE EXCEPTION 'event trigger function % failed under pgfcm''s search_path: %', culprit, message
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = format('Give it its own, as in ALTER FUNCTION %s SET search_path = public.', culprit);
    END IF;
END
$$;
