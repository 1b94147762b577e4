-- The layers from a data set's rows to points in the form that a plan's distances take.

-- Has the rows, as they are now, computed once and kept as held, for a prepared query's next run.
CREATE OR REPLACE FUNCTION pgfcm._hold(rows pgfcm._rows, plan pgfcm._plan) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    columns CONSTANT text[] := ARRAY(SELECT DISTINCT unnest(rows.keep || rows.inputs));
    -- A short vector is stored without padding, and would be copied again for every function that takes it.
    padded CONSTANT text := format('%s.vector(v, -1, false) AS v', plan.vector_schema);
BEGIN
    rows.held := format('SELECT %s FROM %s', pgfcm._list(columns), pgfcm._from(rows));
    rows.sql := format('(SELECT %s FROM held OFFSET 0) AS layer', pgfcm._list(array_replace(columns, 'v', padded)));
    rows.filter := NULL;
    RETURN rows;
END
$$;

-- A query on the rows, after what they hold.
CREATE OR REPLACE FUNCTION pgfcm._with_held(rows pgfcm._rows, query text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN coalesce('WITH held AS MATERIALIZED (' || (rows).held || E')\n', '') || query;

-- The features alone. Points in memory keep i and w, and a table's rows the carried columns, and w if they have one.
CREATE OR REPLACE FUNCTION pgfcm._feature_rows(
    data pgfcm._data, plan pgfcm._plan, d int, carried text[], usable_only boolean, condition text)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    space CONSTANT pgfcm._space := data.space;
    rows pgfcm._rows;
BEGIN
    IF pgfcm._is_in_memory(data) THEN
        rows := pgfcm._read_points(d, CASE WHEN data.is_batch AND plan.is_prepared THEN 'batch' ELSE '$1' END);
        rows.keep := '{i}';
        rows := CASE plan.layout WHEN 'columns' THEN pgfcm._feature_layer(rows, 'x', rows.x, true, '{mass AS w}')
                                 ELSE pgfcm._features_in(pgfcm._layer(rows, '{mass AS w,a1 AS x}'), 'x', d, false) END;
        rows.keep := '{i,w}';
        rows.weight := 'w';
        RETURN rows;
    END IF;
    rows := pgfcm._read(data, carried, plan.is_lateral, condition);
    rows := CASE plan.layout WHEN 'vector' THEN pgfcm._vector_column(rows, plan, space, usable_only)
                             ELSE pgfcm._scale(rows, space, plan.layout = 'columns', usable_only) END;
    IF data.is_complete AND NOT pgfcm._is_spherical(space.metric) THEN
        rows.filter := NULL;
    END IF;
    RETURN rows;
END
$$;

-- Those rows with the inputs of their distances. Beyond safe_bound, a row's are taken in float8 whatever the backend.
CREATE OR REPLACE FUNCTION pgfcm._with_inputs(
    rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering, is_batch boolean, safe_bound float8 = NULL)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    rows.inputs := rows.x_columns;
    IF plan.backend = 'vector' THEN
        rows := pgfcm._pack(rows, plan, clustering, safe_bound);
        rows := CASE plan.distances WHEN 'direct' THEN rows ELSE pgfcm._lift(rows, plan, pgfcm._d(clustering)) END;
    ELSIF plan.distances = 'expanded' AND pgfcm._is_round(clustering) THEN
        rows := pgfcm._with_squared_length(rows);
    END IF;
    RETURN CASE WHEN plan.is_prepared AND NOT is_batch THEN pgfcm._hold(rows, plan) ELSE rows END;
END
$$;
