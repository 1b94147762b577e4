-- The online pass that ends the fit of a streaming algorithm.

-- The model comes warmed up on the sample, with the table's weight. It starts the pass with the weight of the rows
-- that it has really seen, and ends it with the table's again.
CREATE OR REPLACE FUNCTION pgfcm._learn_shuffled(model pgfcm._model, data pgfcm._data) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    started CONSTANT timestamptz := clock_timestamp();
    rows pgfcm._rows := pgfcm._level_rows(model, data, 1);
    size CONSTANT bigint := CASE WHEN data.whole THEN cardinality(data.sample) ELSE data.rows END;
    seen CONSTANT float8 := least(cardinality(data.sample)::float8 / size, 1);
    lesson pgfcm._lesson;
BEGIN
    model.moments := ARRAY(SELECT pgfcm._fade(moments, seen) FROM unnest(model.moments) AS moments);
    -- Shuffling by rank depends on neither the physical order nor the units, and spreads equal rows.
    rows.sql := format('(SELECT %1$s, row_number() OVER (ORDER BY %1$s) AS rank FROM %2$s) AS ranked',
                       pgfcm._list(pgfcm._x_columns(rows) || rows.weight), pgfcm._from(rows));
    rows.filter := NULL;
    rows.keep := array_remove(ARRAY['rank', rows.weight], NULL);
    lesson := pgfcm._learn(model, data, rows, ARRAY[format('hashint8extended(rank, %L::int8)', data.seed)],
                           least(greatest(size / 32, 1), 256)::int, NULL);
    lesson.moments := ARRAY(SELECT pgfcm._fade(moments, 1 / (1 + seen)) FROM unnest(lesson.moments) AS moments);
    lesson.clusters := pgfcm._update(model, lesson.moments);
    lesson.learnt := data.rows;
    RETURN pgfcm._taught(model, lesson, started);
END
$$;
