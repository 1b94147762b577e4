-- The layers from memberships to weights.

-- A row's weight in cluster j is g = u^m, or u, times its own weight and the algorithm's damping.
CREATE OR REPLACE FUNCTION pgfcm._weight_sql(model pgfcm._model, damping text, r text, j text) RETURNS text
LANGUAGE sql STABLE
RETURN format('pgfcm._power(%s, %s) * lead%s', r, pgfcm._literal(coalesce((model).m, 1)),
              ' * ' || format(damping, format('qs[%s]', j)));

-- The factor that all of a row's weights share.
CREATE OR REPLACE FUNCTION pgfcm._lead_layer(rows pgfcm._rows, model pgfcm._model) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._layer(
        rows,
        ARRAY[format('%s AS lead',
                     pgfcm._weighted(rows, format('pgfcm._power(top, %s)', pgfcm._literal(coalesce(model.m, 1)))))],
        pgfcm._each('r%s', model.k));
END
$$;

-- Turns each row into one row for each cluster c in which it has a weight g worth adding.
CREATE OR REPLACE FUNCTION pgfcm._unnest_weights(rows pgfcm._rows, model pgfcm._model, negligible float8)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    rows := pgfcm._lead_layer(rows, model);
    rows.sql := format('%s, pg_catalog.unnest(ARRAY[%s]) WITH ORDINALITY AS pair (r, place)',
                       rows.sql, pgfcm._list(pgfcm._each('r%s', model.k)));
    rows.filter := format('r > %s', pgfcm._literal(negligible ^ (1 / coalesce(model.m, 1))));
    rows := pgfcm._layer(rows, ARRAY['place::int AS c', format(
        '%s AS g', pgfcm._weight_sql(model, (pgfcm._rules(model)).damping, 'r', 'place::int'))]);
    rows.keep := rows.keep || '{c,g}'::text[];
    RETURN rows;
END
$$;

-- The weight, beside the row's largest, below which a pass over a large table skips a cluster. All skipped
-- weights together stay under a millionth of the smallest cluster's.
CREATE OR REPLACE FUNCTION pgfcm._negligible(model pgfcm._model, shape text) RETURNS float8
LANGUAGE sql STABLE
RETURN CASE WHEN shape = 'vector'
              OR ((model).n > 10000 OR (model).kernel = 'student') AND (model).options ->> 'method' = 'auto'
            THEN coalesce((SELECT 1e-6 * greatest(min(weight) / nullif(sum(weight), 0), 1e-9)
                           FROM unnest((model).moments)), 0)
            WHEN (model).rule = 'softmax' AND (model).options ->> 'method' = 'auto' THEN 1e-14
            ELSE 0 END;
