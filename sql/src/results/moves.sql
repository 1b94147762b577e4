-- Which rows a refit moves to another cluster.

-- Made only once, because a policy's DDL would wait for every running refit.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = 'pgfcm._moves'::regclass) THEN
        CREATE POLICY owners ON pgfcm._moves
            USING (model_id IN (SELECT id FROM pgfcm._model WHERE pgfcm._acts_as(owner)));
        CREATE POLICY readers ON pgfcm._moves FOR SELECT USING (model_id IN (SELECT id FROM pgfcm._model));
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._each_move(moves pgfcm._moves)
RETURNS TABLE (from_cluster int, to_cluster int, rows bigint)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT * FROM unnest((moves).from_clusters, (moves).to_clusters, (moves).rows);
END;

-- Whether the rows of a model's result can be found again in the source.
CREATE OR REPLACE FUNCTION pgfcm._shares_key(model pgfcm._model, source pgfcm._source) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(
    (source).key <> '{}' AND (source).key = (model).key
    AND pgfcm._copied_names((source).key) || 'cluster'::text
        <@ ARRAY(SELECT name FROM pgfcm._columns(pgfcm._result_table(model))),
    false);

-- Compares each row's cluster in the earlier model's result with the one that the new model gives it. Grouping, unlike
-- a join, needs no operator on the search_path, and a named key that repeats cannot multiply the rows.
CREATE OR REPLACE FUNCTION pgfcm._count_moves(model pgfcm._model, source pgfcm._source, earlier pgfcm._model)
RETURNS pgfcm._moves
LANGUAGE plpgsql STABLE AS $$
DECLARE
    result CONSTANT regclass := pgfcm._result_table(earlier);
    -- A column whose type has changed is compared as text.
    key CONSTANT text := pgfcm._list(ARRAY(
        SELECT format('%I%s AS key%s', pair.copy, CASE WHEN old.type <> new.type THEN '::text COLLATE "C"' END, place)
        FROM unnest(source.key, pgfcm._copied_names(source.key)) WITH ORDINALITY AS pair (name, copy, place)
        JOIN pgfcm._columns(result) AS old ON old.name = pair.copy
        JOIN pgfcm._columns(source.relation) AS new ON new.name = pair.name));
    counts CONSTANT bigint[] := pgfcm._select(NULL::bigint[], source, format($sql$
        SELECT pg_catalog.array_agg(ARRAY[old, new, rows] ORDER BY old, new)
        FROM (SELECT old, new, pg_catalog.count(*) AS rows
              FROM (SELECT min(old) AS old, min(new) AS new
                    FROM (SELECT %1$s, cluster AS old, NULL::int AS new FROM ONLY %2$s
                          UNION ALL
                          SELECT %1$s, NULL::int, cluster FROM (%3$s) AS scored) AS either
                    GROUP BY %4$s) AS pairs
              WHERE coalesce(old, new) IS NOT NULL GROUP BY old, new) AS counts$sql$,
        key, pgfcm._qualified(result), pgfcm._score_sql(model, source),
        pgfcm._list(pgfcm._each('key%s', cardinality(source.key)))));
    moves pgfcm._moves;
BEGIN
    SELECT model.id, model.fitted_at, array_agg(counts[i][1]), array_agg(counts[i][2]), array_agg(counts[i][3])
    INTO moves FROM generate_subscripts(counts, 1) AS i;
    RETURN moves;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._check_moved(moves pgfcm._moves, max_moved float8, model_name text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    moved bigint;
    shared bigint;
BEGIN
    SELECT sum(rows) FILTER (WHERE from_cluster <> to_cluster), sum(rows) INTO moved, shared
    FROM pgfcm._each_move(moves) WHERE from_cluster IS NOT NULL AND to_cluster IS NOT NULL;
    IF moved::float8 / shared > max_moved THEN
        RAISE EXCEPTION 'refitting model % would move % of % rows to another cluster, more than max_moved = %',
            quote_literal(model_name), moved, shared, max_moved::real
            USING ERRCODE = 'check_violation',
                  HINT = 'The model is unchanged. Look at the source, or refit with a larger max_moved.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._record_moves(moves pgfcm._moves) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    refits_kept CONSTANT int := 20;
BEGIN
    IF moves.rows IS NOT NULL THEN
        INSERT INTO pgfcm._moves SELECT (moves).*;
        DELETE FROM pgfcm._moves WHERE model_id = moves.model_id AND fitted_at IN (
            SELECT fitted_at FROM pgfcm._moves WHERE model_id = moves.model_id
            ORDER BY fitted_at DESC OFFSET refits_kept);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._past_moves(id uuid)
RETURNS TABLE (fitted_at timestamptz, from_cluster int, to_cluster int, rows bigint)
LANGUAGE sql STABLE ROWS 50 SET row_security = on
BEGIN ATOMIC
    SELECT refit.fitted_at, move.* FROM pgfcm._moves AS refit, pgfcm._each_move(refit) AS move WHERE model_id = id;
END;

CREATE OR REPLACE VIEW pgfcm.moves AS
SELECT model.name AS model, move.* FROM pgfcm._named_models AS model, pgfcm._past_moves(model.id) AS move;
COMMENT ON VIEW pgfcm.moves IS 'How many rows went from which cluster to which, in each of a model''s latest refits';
