-- The layers from points to memberships and weights, which are the same under both backends.

-- The squared distance to each of some clusters or, if the plan folds it in, the cost.
CREATE OR REPLACE FUNCTION pgfcm._distances_sql(rows pgfcm._rows, plan pgfcm._plan, clusters pgfcm._cluster[])
RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    expansions CONSTANT pgfcm._point[] := pgfcm._expansions(plan, clusters);
    distances text[];
BEGIN
    rows.sql := NULL;  -- spares copying it
    FOR j IN 1..cardinality(clusters) LOOP
        distances[j] := CASE plan.backend
            WHEN 'vector' THEN pgfcm._vector_distance_sql(rows, plan, clusters[j], j, expansions[j].x)
            ELSE pgfcm._scalar_distance_sql(rows, plan, clusters[j], j, expansions[j].x) END;
    END LOOP;
    RETURN distances;
END
$$;

-- What cluster j charges a row at the squared distance q.
CREATE OR REPLACE FUNCTION pgfcm._cost_sql(plan pgfcm._plan, kernel text, cluster pgfcm._cluster, j int, q text)
RETURNS text
LANGUAGE sql STABLE
RETURN format('pgfcm._cost(%L::text, %s, %s, %s)', kernel, q,
              pgfcm._number_sql(plan, format('clusters[%s].gain', j), (cluster).gain),
              pgfcm._number_sql(plan, format('clusters[%s].bias', j), (cluster).bias));

-- The columns cost1..costk, if a pass gets its weights from them. That spares a power for each.
CREATE OR REPLACE FUNCTION pgfcm._costs_for_weights(plan pgfcm._plan, clustering pgfcm._clustering) RETURNS text[]
LANGUAGE sql STABLE
RETURN CASE WHEN (clustering).rule = 'ratio' AND (plan).sums IN ('product', 'side_by_side')
             AND pgfcm._k(clustering) <= pgfcm._constant('max_columns') / 2
            THEN pgfcm._each('cost%s', pgfcm._k(clustering)) END;

-- The layers leave these columns, of which all but r1 ... rk are kept:
--
--   j, best        the cheapest cluster and its cost; best is NULL, NaN or infinite for an unusable row
--   r1..rk, top    unless the rule is nearest: the membership in cluster t is rt * top
--   qs, runner_up  if wanted: all squared distances, and the second least cost
--
-- If q is wanted, rows.q gives the squared distance to cluster j.
--
--   SELECT r1, r2, j, best, 1 / (r1 + r2) AS top FROM (
--   SELECT best, CASE WHEN q1 <= best THEN 1 ELSE 2 END AS j, _affinity(q1, best) AS r1, ... FROM (
--   SELECT q1, q2, least(q1, q2) AS best FROM (<distances>)))
CREATE OR REPLACE FUNCTION pgfcm._memberships(
    rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering, wanted text[] = '{}')
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    clusters CONSTANT pgfcm._cluster[] := clustering.clusters;
    k CONSTANT int := cardinality(clusters);
    costs text[] := pgfcm._distances_sql(rows, plan, clusters);
    names CONSTANT text[] := pgfcm._each('cost%s', k);
    -- Costs are still to be computed from the distances.
    is_charged CONSTANT boolean := pgfcm._has_costs(clustering) AND plan.distances <> 'folded';
    has_qs CONSTANT boolean := 'qs' = ANY (wanted) OR 'q' = ANY (wanted) AND is_charged;
    columns text[] := '{}';
    bounded record;
BEGIN
    rows.q := CASE WHEN is_charged THEN 'abs(qs[j])'
                   WHEN plan.distances = 'folded' THEN pgfcm._unfolded_sql(plan, clusters) ELSE 'best' END;
    IF plan.search IN ('bounds', 'float4_bounds') THEN
        bounded := pgfcm._bounded_distances(rows, plan, clustering, costs);
        rows := bounded.rows;
        costs := bounded.distances;
    END IF;
    IF plan.search = 'guess' THEN
        RETURN pgfcm._nearest_by_guess(rows, plan, costs);
    ELSIF plan.search = 'cells' THEN
        RETURN pgfcm._nearest_by_cell(rows, clusters, costs);
    ELSIF has_qs OR is_charged THEN
        -- A formula is inlined only if its arguments are cheap.
        rows := pgfcm._layer(rows, pgfcm._each('%s AS q%s', costs));
        costs := pgfcm._each('q%s', k);
        columns := CASE WHEN has_qs THEN ARRAY[format('ARRAY[%s] AS qs', pgfcm._list(costs))] END;
    END IF;
    FOR j IN 1..CASE WHEN is_charged THEN k ELSE 0 END LOOP
        costs[j] := pgfcm._cost_sql(plan, clustering.kernel, clusters[j], j, costs[j]);
    END LOOP;
    rows := pgfcm._layer(rows, pgfcm._each('%s AS cost%s', costs) || columns);
    rows.keep := rows.keep || CASE WHEN has_qs THEN '{qs}'::text[] END;
    -- A round cluster's expanded square can come out below zero.
    rows := pgfcm._kept_layer(rows, 'best', format(
        CASE WHEN pgfcm._has_costs(clustering) THEN 'least(%s)' ELSE 'abs(least(%s))' END, pgfcm._list(names)), names);

    columns := ARRAY[
        format('CASE %s ELSE 1 END AS j', array_to_string(pgfcm._each('WHEN %s <= best THEN %s', names), ' '))];
    IF 'runner_up' = ANY (wanted) THEN
        columns := columns || format('coalesce(least(%s), best) AS runner_up',
                                     pgfcm._list(pgfcm._each('CASE WHEN %1$s > best THEN %1$s END', names)));
    END IF;
    IF clustering.rule <> 'nearest' THEN
        columns := columns || pgfcm._each(format('pgfcm._affinity(%L::text, %%s, best, %s) AS r%%s', clustering.rule,
                                                 pgfcm._literal(pgfcm._sharpness(clustering.m))), names);
    END IF;
    rows := pgfcm._layer(rows, columns, pgfcm._costs_for_weights(plan, clustering));
    rows.keep := rows.keep || CASE WHEN 'runner_up' = ANY (wanted) THEN '{j,runner_up}' ELSE '{j}' END::text[];
    IF clustering.rule = 'nearest' THEN
        RETURN rows;
    END IF;
    RETURN pgfcm._kept_layer(rows, 'top', '''1'' / ' || pgfcm._sum(pgfcm._each('r%s', k)),
                             pgfcm._each('r%s', k) || pgfcm._costs_for_weights(plan, clustering));
END
$$;

-- On top of those layers: all memberships, and the row's part of the objective before its weight. A price has no part
-- in that, so round clusters need q.
CREATE OR REPLACE FUNCTION pgfcm._memberships_sql(clustering pgfcm._clustering) RETURNS text
LANGUAGE sql STABLE
RETURN format('ARRAY[%s]', pgfcm._list(pgfcm._each('r%s * top', pgfcm._k(clustering))));

CREATE OR REPLACE FUNCTION pgfcm._loss_sql(rows pgfcm._rows, clustering pgfcm._clustering) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (clustering).rule = 'nearest' AND pgfcm._is_round(clustering) THEN (rows).q
            WHEN (clustering).rule = 'nearest' THEN 'best'
            ELSE format('pgfcm._row_objective(%L::text, best, top, %s)', (clustering).rule,
                        pgfcm._literal(pgfcm._sharpness((clustering).m))) END;

-- A row's weight in a cluster is u^m, or u, times its own weight. This is the factor that all of them share.
CREATE OR REPLACE FUNCTION pgfcm._row_factor_sql(rows pgfcm._rows, clustering pgfcm._clustering) RETURNS text
LANGUAGE sql STABLE
RETURN pgfcm._weighted(rows, CASE WHEN (clustering).rule <> 'nearest' THEN format(
    'pgfcm._power(top, %s, ''1e-90''::float8)', pgfcm._literal(coalesce((clustering).m, 1))) END);

-- The rest of that weight, as a template with %1$s for the cluster's r and %2$s for its number. It is at most 1, and
-- 0 under negligible.
CREATE OR REPLACE FUNCTION pgfcm._weight_template(plan pgfcm._plan, clustering pgfcm._clustering, negligible float8)
RETURNS text
LANGUAGE sql STABLE
RETURN format(CASE WHEN pgfcm._costs_for_weights(plan, clustering) IS NOT NULL
                   THEN 'pgfcm._ratio_power(%%1$s, %s, %s, cost%%2$s, best)' ELSE 'pgfcm._power(%%1$s, %s, %s)' END,
              pgfcm._literal(coalesce((clustering).m, 1)), pgfcm._literal(negligible))
       || CASE WHEN (clustering).robust_q IS NULL THEN ''
               ELSE format(' * %1$s / greatest(qs[%%2$s], %1$s)', pgfcm._literal((clustering).robust_q)) END;

-- The same for all k clusters.
CREATE OR REPLACE FUNCTION pgfcm._weights_sql(plan pgfcm._plan, clustering pgfcm._clustering, negligible float8)
RETURNS text[]
LANGUAGE sql STABLE
RETURN CASE (clustering).rule
    WHEN 'nearest' THEN pgfcm._each('(j = %s)::int', pgfcm._k(clustering))
    ELSE pgfcm._each(pgfcm._weight_template(plan, clustering, negligible),
                     pgfcm._each('r%s', pgfcm._k(clustering))) END;

-- Turns each row into one row for each cluster c in which it has a weight g worth adding.
CREATE OR REPLACE FUNCTION pgfcm._unnest_weights(rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    least_r CONSTANT float8 := plan.negligible ^ (1 / coalesce(clustering.m, 1));
    is_crisp CONSTANT text := 'top > ' || pgfcm._literal(1 / (1 + least_r));  -- then only its own cluster counts
    c CONSTANT text := format('CASE WHEN %s THEN j ELSE place::int END', is_crisp);
    g CONSTANT text := format(pgfcm._weight_template(plan, clustering, plan.negligible), 'r', c);
BEGIN
    rows.sql := format(
        '%s, pg_catalog.unnest(CASE WHEN %s THEN ''{1}'' ELSE ARRAY[%s] END) WITH ORDINALITY AS pair (r, place)',
        rows.sql, is_crisp, pgfcm._list(pgfcm._each('r%s', pgfcm._k(clustering))));
    rows.filter := format('r > %s', pgfcm._literal(least_r));
    rows := pgfcm._layer(rows, ARRAY[c || ' AS c', g || ' * row_factor AS g']);
    rows.keep := rows.keep || '{c,g}'::text[];
    RETURN rows;
END
$$;
