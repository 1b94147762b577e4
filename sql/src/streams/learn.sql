-- A stored model learning online.

-- Learns a source's rows in the order of some of its columns, each ASC or DESC. The model is adapted to the source.
CREATE OR REPLACE FUNCTION pgfcm._learn_source(
    learning pgfcm._learning, model pgfcm._model, source pgfcm._source, columns text[], directions text[],
    batch_size int, half_life float8)
RETURNS pgfcm._learning
LANGUAGE plpgsql STABLE AS $$
DECLARE
    data CONSTANT pgfcm._data := pgfcm._data_of(model, source);
    scores CONSTANT text := pgfcm._scores_sql(data, learning.clustering, '{x,w}', columns, every_row => true);
    order_by CONSTANT text := (
        SELECT 'ORDER BY ' || string_agg(concat_ws(' ', 's' || i, directions[i]), ', ' ORDER BY i)
        FROM generate_subscripts(columns, 1) AS i);
BEGIN
    RETURN pgfcm._learn(learning, data, format('SELECT x, w FROM (%s) AS rows %s', scores, order_by),
                        batch_size, half_life);
END
$$;

-- For a message: the most extreme feature of a wild point, which is one far beyond all that the model has seen.
CREATE OR REPLACE FUNCTION pgfcm._blame(model pgfcm._model, point float8[]) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    held CONSTANT float8[] := pgfcm._to_source(model.features, model.transforms, model.metric, point);
BEGIN
    RETURN (SELECT format('feature %s holds %s', name, held[ordinality::int]::numeric::float8)
            FROM unnest(model.features) WITH ORDINALITY ORDER BY abs(point[ordinality::int]) DESC LIMIT 1);
END
$$;

-- Stores what a model has learnt, as one more iteration.
CREATE OR REPLACE FUNCTION pgfcm._save_learning(model pgfcm._model, learning pgfcm._learning, started timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgfcm._release_prepared();
    IF learning.learnt > 0 THEN
        model := pgfcm._with_iterations(model, ARRAY[pgfcm._online_iteration(model.clusters, learning, started)]);
        model.clusters := (learning.clustering).clusters;
        model.moments := (learning.clustering).moments;
        model.learnt := model.learnt + learning.learnt;
    END IF;
    IF learning.learnt > 0 OR 0 <> ANY (learning.sizes) THEN
        model.sizes := pgfcm._plus(model.sizes, 1, learning.sizes)::bigint[];
        PERFORM pgfcm._save(model);
    END IF;
END
$$;
