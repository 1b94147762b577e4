-- The layers from features to memberships. Fitting, scoring and streams all stand on them. They leave:
--
--   j, best       the cheapest cluster and its cost; best is NULL, NaN or infinite for an unusable row
--   r1..rk, top   unless the rule is nearest: the membership in cluster t is rt * top
--   qs            for ellipsoids: the squared distances, as an array
--
--   SELECT r1, r2, j, best, 1 / (r1 + r2) AS top FROM (
--   SELECT best, CASE WHEN q1 <= best THEN 1 ELSE 2 END AS j, _affinity(q1, best) AS r1, ... FROM (
--   SELECT q1, q2, least(q1, q2) AS best FROM (<distances>)))
CREATE OR REPLACE FUNCTION pgfcm._memberships(rows pgfcm._rows, model pgfcm._model, bound boolean = false)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := cardinality(model.clusters);
    costs text[] := pgfcm._each('q%s', k);
    priced text[];
    best text := 'least(%s) AS best';
    winner text[];
    distances CONSTANT record := pgfcm._distance_terms(rows, model, bound);
    shortcut pgfcm._rows;
BEGIN
    rows := distances.rows;
    IF NOT bound AND rows.shape = 'columns' AND k >= 3 AND cardinality(rows.x) <= 128 THEN
        IF model.rule = 'nearest' AND model.clusters[1].whitener IS NULL THEN
            shortcut := coalesce(pgfcm._nearest_by_guess(rows, model, distances.terms, distances.needs),
                                 pgfcm._nearest_by_cell(rows, model, distances.terms));
            IF shortcut.sql IS NOT NULL THEN
                RETURN shortcut;
            END IF;
        ELSIF model.kernel = 'gaussian' AND model.covariance = 'full' AND rows.size >= 10000 AND k <= 100 THEN
            shortcut := pgfcm._distances_by_guess(rows, model, distances.terms);
        END IF;
    END IF;
    rows := CASE WHEN shortcut.sql IS NULL THEN pgfcm._layer(rows, pgfcm._each('%s AS q%s', distances.terms))
                 ELSE shortcut END;

    IF model.clusters[1].whitener IS NULL THEN
        best := 'abs(least(%s)) AS best';  -- an expanded square can round to below zero
    ELSE
        FOR j IN 1..k LOOP
            priced[j] := format('pgfcm._cost(%L::text, q%s, %s, %s) AS cost%2$s', model.kernel, j,
                                pgfcm._parameter(bound, j, 'gain', pgfcm._literal(model.clusters[j].gain)),
                                pgfcm._parameter(bound, j, 'bias', pgfcm._literal(model.clusters[j].bias)));
        END LOOP;
        rows := pgfcm._layer(rows, priced || format('ARRAY[%s] AS qs', pgfcm._list(costs)));
        rows.keep := rows.keep || 'qs'::text;
        costs := pgfcm._each('cost%s', k);
    END IF;
    rows := pgfcm._layer(rows, ARRAY[format(best, pgfcm._list(costs))], costs);

    rows.keep := rows.keep || 'best'::text;
    winner := ARRAY[format('CASE %s ELSE 1 END AS j',
                           array_to_string(pgfcm._each('WHEN %s <= best THEN %s', costs), ' '))];
    IF model.rule = 'nearest' THEN
        rows := pgfcm._layer(rows, winner);
        rows.keep := rows.keep || 'j'::text;
        RETURN rows;
    END IF;

    rows := pgfcm._layer(rows, winner || pgfcm._each(format(
        'pgfcm._affinity(%L::text, %%s, best, %s) AS r%%s',
        CASE model.rule WHEN 'ratio' THEN 'ratio' ELSE 'softmax' END, pgfcm._literal(pgfcm._sharpness(model.m))),
        costs));
    rows.keep := rows.keep || 'j'::text;
    rows := pgfcm._layer(rows, ARRAY[format('''1'' / %s AS top', pgfcm._sum(pgfcm._each('r%s', k)))],
                         pgfcm._each('r%s', k));
    rows.keep := rows.keep || 'top'::text;
    RETURN rows;
END
$$;

-- On top of those layers: all memberships as an array, and the row's part of the objective before its weight.
CREATE OR REPLACE FUNCTION pgfcm._memberships_sql(model pgfcm._model) RETURNS text
LANGUAGE sql STABLE
RETURN format('ARRAY[%s]', pgfcm._list(pgfcm._each('r%s * top', cardinality((model).clusters))));

CREATE OR REPLACE FUNCTION pgfcm._objective_sql(model pgfcm._model) RETURNS text
LANGUAGE sql STABLE
RETURN CASE (model).rule WHEN 'nearest' THEN 'best'
            ELSE format('pgfcm._row_objective(%L::text, best, top, %s)', (model).rule,
                        pgfcm._literal(pgfcm._sharpness((model).m))) END;

-- The query for the largest change of any membership between a model's clusters and the next ones.
CREATE OR REPLACE FUNCTION pgfcm._change_sql(rows pgfcm._rows, model pgfcm._model, next pgfcm._cluster[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    x CONSTANT text[] := pgfcm._x_columns(rows);
BEGIN
    rows.keep := x;
    rows := pgfcm._memberships(rows, model);
    rows.keep := '{}';
    rows := pgfcm._layer(rows, ARRAY[format('%s AS before', pgfcm._memberships_sql(model))], x);
    -- Hides the first set of columns from lateral layers, which would see both.
    rows.sql := format('(SELECT before, %s FROM %s) AS earlier', pgfcm._list(x), rows.sql);
    rows.keep := '{before}';
    model.clusters := next;
    RETURN format('SELECT max(greatest(%s)) FROM %s',
                  pgfcm._list(pgfcm._each('abs(r%1$s * top - before[%1$s])', model.k)),
                  pgfcm._from(pgfcm._memberships(rows, model)));
END
$$;
