-- Watching a model's source.

CREATE OR REPLACE FUNCTION pgfcm.drift(model text, source regclass = NULL)
RETURNS TABLE (feature text, score float8, drifted boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._drift(model, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.drift IS 'Whether a source''s columns and clusters differ from what a model was fitted on';
