-- Learning batches of rows that are in memory. The state is the model's moments, and the clusters follow from it.
--
-- An algorithm NAME with a centroid step of its own has one more function:
--
--   _steer_NAME(model, clusters, seen, merged)  the merged moments with other means, where clusters are those
--                                               from before the batch, and seen is the batch's own moments

-- A cluster's moments with their weight multiplied by a factor of at most 1. The weight stops falling long before
-- it could underflow, and the covariance stays as it is.
CREATE OR REPLACE FUNCTION pgfcm._fade(moments pgfcm._moments, factor float8) RETURNS pgfcm._moments
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    scatter float8[] := moments.scatter;
    tiny float8;
BEGIN
    IF moments.weight <= 1e-60 THEN
        RETURN moments;
    END IF;
    factor := greatest(factor, 1e-60 / moments.weight);
    tiny := 1e-72 * moments.weight;
    FOR i IN 1..cardinality(scatter) LOOP
        scatter[i] := CASE WHEN abs(scatter[i]) < tiny THEN 0 ELSE factor * scatter[i] END;
    END LOOP;
    RETURN ROW(factor * moments.weight, moments.mean, scatter)::pgfcm._moments;
END
$$;

-- Takes one batch's sums into the state.
CREATE OR REPLACE FUNCTION pgfcm._absorb(
    sums pgfcm._sums[], clusters pgfcm._cluster[], pivots pgfcm._cluster[], half_life float8, metric text,
    INOUT moments pgfcm._moments[], INOUT sizes bigint[], INOUT objective float8, OUT seen pgfcm._moments[])
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    pass CONSTANT pgfcm._pass := pgfcm._to_pass(sums, clusters, pivots);
    kept CONSTANT float8 := 2::float8 ^ greatest(-pass.rows / half_life, -400);
    s pgfcm._sums;
BEGIN
    seen := pass.moments;
    FOR j IN 1..cardinality(moments) LOOP
        IF half_life IS NOT NULL THEN
            moments[j] := pgfcm._fade(moments[j], kept);
        END IF;
        CONTINUE WHEN seen[j].weight = 0;
        moments[j] := pgfcm._merge(moments[j], 1, seen[j]);
        IF metric = 'cosine' THEN
            moments[j].mean := (pgfcm._round(moments[j].mean, metric)).centroid;
        END IF;
    END LOOP;
    FOREACH s IN ARRAY sums LOOP
        sizes[s.j] := sizes[s.j] + coalesce(s.rows, 0)::bigint;
    END LOOP;
    objective := objective + pass.objective;
END
$$;

-- An aggregate that packs the rows for which a condition holds as a pgfcm._batch.
CREATE OR REPLACE FUNCTION pgfcm._pack_sql(rows pgfcm._rows, condition text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    aggregate CONSTANT text := format('pg_catalog.array_agg(%%s) FILTER (WHERE %s)', condition);
BEGIN
    RETURN format('ROW(%s)::pgfcm._batch', CASE rows.shape
        WHEN 'columns' THEN format('NULL, ARRAY[%s]', pgfcm._list(pgfcm._each(
            format('ROW(%s)::pgfcm._column', aggregate), array_remove(rows.x || rows.weight, NULL))))
        ELSE format(aggregate || ', NULL',
                    format('ROW(0, %s, %s)::pgfcm._row', pgfcm._weighted(rows), pgfcm._x_array(rows))) END);
END
$$;

-- Those rows again, from a column named batch of an outer query.
CREATE OR REPLACE FUNCTION pgfcm._unpack(packed pgfcm._rows, model pgfcm._model) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows := pgfcm._sample_rows(model, CASE packed.shape WHEN 'vector' THEN packed.vector_schema END);
BEGIN
    rows.weight := CASE WHEN packed.weight IS NOT NULL THEN rows.weight END;
    IF packed.shape <> 'columns' THEN
        rows.sql := replace(rows.sql, '$1', '(batch).rows');
    ELSE
        rows.sql := format('(SELECT %s OFFSET 0) AS unpacked', pgfcm._list(
            pgfcm._each('unnest((batch).columns[%2$s].numbers) AS %1$s', array_remove(rows.x || rows.weight, NULL))));
    END IF;
    RETURN rows;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._vector_pivots(clusters pgfcm._cluster[]) RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    model pgfcm._model;
BEGIN
    model.clusters := clusters;
    RETURN pgfcm._pivots(model, 'vector');
END
$$;

-- The query that learns the $5 batches in $1 one after another, for the model $2, from the lesson $3, with the
-- half-life $4. It is planned once for them all, and names $1 once, because the planner copies it each time.
CREATE OR REPLACE FUNCTION pgfcm._batches_sql(rows pgfcm._rows, model pgfcm._model) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    pivots CONSTANT pgfcm._cluster[] := pgfcm._pivots(model, rows.shape);
    steer CONSTANT regproc := to_regproc(format('pgfcm.%I', '_steer_' || model.algorithm));
BEGIN
    RETURN format($sql$
        WITH RECURSIVE state (step, clusters, moments, sizes, objective) AS (
            SELECT 0, ($3).clusters, ($3).moments, ($3).sizes, ($3).objective
            UNION ALL
            SELECT step + 1, pgfcm.%I($2, steered.moments), steered.moments, after.sizes, after.objective
            FROM (SELECT step, $1[step + 1] AS batch, %s AS clusters, moments, sizes, objective
                  FROM state WHERE step < $5 OFFSET 0) AS before,
                 pgfcm._absorb((%s), clusters, %s, $4, ($2).metric, moments, sizes, objective) AS after,
                 LATERAL (SELECT %s OFFSET 0) AS steered (moments)
        )
        SELECT clusters, moments, sizes, objective FROM state WHERE step = $5$sql$,
        '_update_' || model.algorithm,
        CASE rows.shape WHEN 'vector' THEN 'pgfcm._vector_pivots(clusters)' ELSE 'clusters' END,
        pgfcm._sums_sql(rows, model, pivots, true, bound => true),
        CASE WHEN pivots IS NULL THEN 'NULL' ELSE 'clusters' END,
        coalesce(steer::text || '($2, clusters, after.seen, after.moments)', 'after.moments'));
END
$$;

-- The model at a lesson's state, with the figures by which pgfcm._is_quick judges a pass over n rows.
-- Ellipsoids get none: a stream can lead them far from the origin, where their floor is no safeguard.
CREATE OR REPLACE FUNCTION pgfcm._at(model pgfcm._model, lesson pgfcm._lesson, n bigint) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
BEGIN
    model.clusters := lesson.clusters;
    model.moments := lesson.moments;
    model.history := '{}';
    model.n := CASE WHEN model.covariance IS NULL THEN n END;
    SELECT sum((SELECT sum(part) FROM unnest(scatter) AS part)), nullif(sum(weight), 0)
    INTO model.objective, model.weight FROM unnest(lesson.moments);
    RETURN model;
END
$$;

-- Learns batches of n rows in all, which were packed from the given rows.
CREATE OR REPLACE FUNCTION pgfcm._learn_batches(
    packed pgfcm._rows, batches pgfcm._batch[], n bigint, model pgfcm._model, lesson pgfcm._lesson, half_life float8)
RETURNS pgfcm._lesson
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_sort = off  -- group by hashing
SET work_mem = '32MB'  -- room for the state after each batch, which a recursive query keeps
AS $$
DECLARE
    after pgfcm._lesson := lesson;
BEGIN
    model := pgfcm._at(model, lesson, n);
    EXECUTE pgfcm._batches_sql(pgfcm._unpack(packed, model), model)
    INTO after.clusters, after.moments, after.sizes, after.objective
    USING batches, model, lesson, half_life, cardinality(batches);
    IF pgfcm._is_quick(model) AND NOT pgfcm._is_quick(pgfcm._at(model, after, n)) THEN
        -- The clusters have moved or shrunk to where the quick formulas cancel.
        RETURN pgfcm._learn_batches(packed, batches, 0, model, lesson, half_life);
    END IF;
    RETURN after;
END
$$;
