-- Clusters too rare for the sample. It holds none of their rows, or a few that count for too much.

-- The squared distance beyond which a row is far from the well-sampled clusters of a K-means model, and those clusters.
CREATE OR REPLACE FUNCTION pgfcm._horizon(
    model pgfcm._model, data pgfcm._data, OUT far float8, OUT solid pgfcm._cluster[], OUT is_crossed boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_solid CONSTANT float8[] := ARRAY(
        SELECT (weight > least(4.0 / cardinality(data.sample), 0.2 / model.k) * data.weight)::int
        FROM unnest(model.moments));
    q float8[];
BEGIN
    solid := ARRAY(SELECT model.clusters[j] FROM generate_series(1, model.k) AS j WHERE is_solid[j] = 1);
    q := pgfcm._ask(NULL::float8[], data, 0, format(
        'SELECT percentile_disc(''{0.5,0.995,1}''::float8[]) WITHIN GROUP (ORDER BY best) FROM %s WHERE $2[j] = 1',
        pgfcm._from(pgfcm._memberships(pgfcm._sample_rows(model, data.vector_schema), model))), is_solid);
    far := greatest(q[2] + 2 * (q[2] - q[1]), 1e-12);
    is_crossed := q[3] > far;  -- by a row of the sample itself
END
$$;

-- The data with a sample whose far rows come from the whole table, each at its true weight.
CREATE OR REPLACE FUNCTION pgfcm._with_far_rows(
    model pgfcm._model, data pgfcm._data, far float8, solid pgfcm._cluster[])
RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    scale CONSTANT float8 := data.weight / pgfcm._total_weight(data.sample);
    rows pgfcm._rows;
    level float8;
    sample pgfcm._row[] := '{}';
BEGIN
    model.clusters := solid;
    FOREACH level IN ARRAY '{0,1}'::float8[] LOOP
        rows := pgfcm._level_rows(model, data, level);
        rows.keep := rows.keep || pgfcm._x_columns(rows);
        rows := pgfcm._memberships(rows, model);
        rows.filter := format('best %s %s', CASE level WHEN 0 THEN '<=' ELSE '>' END, pgfcm._literal(far));
        rows.weight := CASE level WHEN 0 THEN pgfcm._weighted(rows, pgfcm._literal(scale)) ELSE rows.weight END;
        sample := sample || pgfcm._ask(NULL::pgfcm._row[], data, level, CASE level
            WHEN 0 THEN pgfcm._draw_sql(rows, pgfcm._x_array(rows), cardinality(data.sample), data.seed)
            ELSE pgfcm._draw_sql(rows, pgfcm._x_array(rows), cardinality(data.sample) / 4, data.seed, 'best') END);
    END LOOP;
    data.sample := ARRAY(SELECT ROW(row_number() OVER (ORDER BY x), w, x)::pgfcm._row FROM unnest(sample) ORDER BY x);
    RETURN data;
END
$$;
