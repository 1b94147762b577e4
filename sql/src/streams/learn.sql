-- Learning rows in some order, of which only a few megabytes are in memory at a time.

-- As many as fill 16 MB.
CREATE OR REPLACE FUNCTION pgfcm._rows_in_memory(model pgfcm._model) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN 2000000 / (cardinality((model).features) + 8);

CREATE OR REPLACE FUNCTION pgfcm._no_lesson(model pgfcm._model) RETURNS pgfcm._lesson
LANGUAGE sql IMMUTABLE
RETURN ROW((model).clusters, (model).moments, array_fill(0::bigint, ARRAY[(model).k]), 0, 0, 0, 0, NULL)::pgfcm._lesson;

-- The query that cuts rows in engine units into batches of those that can be learnt, and counts the others.
-- A culprit is one of the unfit rows: its features and then its weight.
CREATE OR REPLACE FUNCTION pgfcm._cut_sql(rows pgfcm._rows, sort_keys text[], batch_size int) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    x CONSTANT text[] := pgfcm._x_columns(rows);
    size CONSTANT text := CASE rows.shape WHEN 'vector' THEN format('%s.vector_norm(x)', rows.vector_schema)
                                          ELSE 'abs' || pgfcm._sum(rows.x) END;
    unfit CONSTANT text := format('ok IS NOT TRUE AND %s < ''Infinity''', size);
BEGIN
    RETURN format($sql$
        SELECT %1$s AS batch, count(*) AS total, count(*) FILTER (WHERE ok) AS size,
               count(*) FILTER (WHERE %2$s) AS unfit,
               pg_catalog.min(pg_catalog.array_append(%3$s, %4$s)) FILTER (WHERE %2$s) AS culprit
        FROM (SELECT %5$s, ok, count(*) FILTER (WHERE ok) OVER (%6$s ROWS UNBOUNDED PRECEDING) AS place
              FROM %7$s) AS numbered
        GROUP BY (place - 1) / %8$s ORDER BY (place - 1) / %8$s$sql$,
        pgfcm._pack_sql(rows, 'ok'), unfit, pgfcm._x_array(rows), pgfcm._weighted(rows), pgfcm._list(x || rows.weight),
        'ORDER BY ' || nullif(pgfcm._list(sort_keys), ''),
        pgfcm._from(pgfcm._layer(rows, ARRAY[format($sql$%s < '1e30' %s AS ok$sql$, size,
                                                    'AND ' || pgfcm._valid_weight_sql(rows.weight))], x)),
        batch_size);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._blame(model pgfcm._model, culprit float8[]) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    weight CONSTANT float8 := culprit[cardinality(culprit)];
BEGIN
    IF (weight BETWEEN 1e-30 AND 1e30 OR weight = 0) IS NOT TRUE THEN
        RETURN format('column %s holds the weight %s', model.weight_column, coalesce(weight::text, 'NULL'));
    END IF;
    RETURN (SELECT format('feature %s holds %s', name, (origin + culprit[ordinality::int] / factor)::numeric::float8)
            FROM unnest(model.features) WITH ORDINALITY ORDER BY abs(culprit[ordinality::int]) DESC LIMIT 1);
END
$$;

-- The rows come from the data's source, or from its sample. They are read under the caller's search_path, and the
-- loop therefore uses built-in functions with their exact types only.
CREATE OR REPLACE FUNCTION pgfcm._learn(
    model pgfcm._model, data pgfcm._data, rows pgfcm._rows, sort_keys text[], batch_size int, half_life float8)
RETURNS pgfcm._lesson
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    -- A plan serves as many batches as 16 MB of rows and 16 MB of states allow.
    most_rows CONSTANT int := pgfcm._rows_in_memory(model);
    state_size CONSTANT int := 3 * model.k * (cardinality(model.moments[1].scatter) + cardinality(model.features));
    most_batches CONSTANT int := least(most_rows / batch_size, greatest(2000000 / state_size, 16), 1024);
    query CONSTANT text := pgfcm._cut_sql(rows, sort_keys, least(batch_size, most_rows + 1));
    lesson pgfcm._lesson := pgfcm._no_lesson(model);
    batches pgfcm._batch[] := '{}';
    n bigint := 0;
    cut pgfcm._cut;
BEGIN
    PERFORM pgfcm._use_callers_path(data.source);
    FOR cut IN EXECUTE query USING data.sample LOOP
        IF cut.size < cut.total THEN
            lesson.unfit := lesson.unfit + cut.unfit;
            lesson.incomplete := lesson.incomplete + cut.total - cut.size - cut.unfit;
            lesson.culprit := coalesce(lesson.culprit, pgfcm._blame(model, cut.culprit));
        END IF;
        CONTINUE WHEN cut.size = 0;
        IF cut.size > most_rows THEN
            PERFORM pgfcm._require_within('rows in a batch', batch_size, most_rows, 'Use a smaller batch_size.');
        END IF;
        batches := pg_catalog.array_append(batches, cut.batch);
        n := n + cut.size;
        lesson.learnt := lesson.learnt + cut.size;
        IF pg_catalog.cardinality(batches) >= most_batches THEN
            lesson := pgfcm._learn_batches(rows, batches, n, model, lesson, half_life);
            batches := '{}';
            n := 0;
        END IF;
    END LOOP;
    RETURN CASE WHEN n = 0 THEN lesson ELSE pgfcm._learn_batches(rows, batches, n, model, lesson, half_life) END;
END
$$;

-- Learns a source's rows in the order of some of its columns, each ASC or DESC. The model is adapted to it.
CREATE OR REPLACE FUNCTION pgfcm._learn_source(
    model pgfcm._model, source pgfcm._source, columns text[], directions text[], batch_size int, half_life float8)
RETURNS pgfcm._lesson
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows CONSTANT pgfcm._rows := pgfcm._read(model, source, columns);
    data pgfcm._data;
BEGIN
    data.source := source;
    data.vector_schema := rows.vector_schema;
    RETURN pgfcm._learn(model, data, pgfcm._scale(rows, model, false), ARRAY(
        SELECT concat_ws(' ', name, direction) FROM unnest(rows.keep, directions) AS sort (name, direction)
        WHERE name IS NOT NULL), batch_size, half_life);
END
$$;

-- The model after a lesson, with one more iteration in its history. Its delta is the longest move of a centroid.
CREATE OR REPLACE FUNCTION pgfcm._taught(model pgfcm._model, lesson pgfcm._lesson, started timestamptz)
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fitted_at CONSTANT timestamptz := model.fitted_at;
    delta float8;
BEGIN
    SELECT max(sqrt(pgfcm._distance(after.centroid, model.clusters[ordinality::int].centroid, NULL))) * model.unit
    INTO delta FROM unnest(lesson.clusters) WITH ORDINALITY AS after;
    model.fitted_at := NULL;  -- there is no progress to report
    model := pgfcm._record(model, lesson.learnt, delta, lesson.objective, started);
    model.fitted_at := fitted_at;
    model.clusters := lesson.clusters;
    model.moments := lesson.moments;
    RETURN model;
END
$$;

-- Stores a model that has learnt a lesson online.
CREATE OR REPLACE FUNCTION pgfcm._save_lesson(model pgfcm._model, lesson pgfcm._lesson, started timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF lesson.learnt > 0 THEN
        model := pgfcm._taught(model, lesson, started);
        model.learnt := model.learnt + lesson.learnt;
    END IF;
    IF lesson.learnt > 0 OR 0 <> ANY (lesson.sizes) THEN
        model.sizes := pgfcm._plus(model.sizes, 1, lesson.sizes)::bigint[];
        PERFORM pgfcm._save(model);
    END IF;
END
$$;
