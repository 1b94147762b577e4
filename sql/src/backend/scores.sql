-- The second of the backend's operations: each row's scores, as a query that others build on. Its columns are the
-- carried ones of the source, as s1, s2, ..., and those of these outputs that are asked for:
--
--   i, w, x            a point's number (in memory only), its weight, and its features in engine units
--   cluster, cost      its cheapest cluster, and the cost there; runner_up is the next cost
--   q, qs              its squared distance to that cluster in the cluster's own metric, and to all of them
--   euclidean          its squared Euclidean distance to that cluster's center
--   loss               its part of the objective, before its weight
--   membership, memberships, distance, imputed    as in a result table
--   purity, entropy    the sum of its squared memberships, and their entropy
--   log_likelihood     under an ellipsoidal clustering

-- The distance from a row to the one of these clusters that has its number, from differences.
CREATE OR REPLACE FUNCTION pgfcm._own_distance_sql(rows pgfcm._rows, plan pgfcm._plan, clusters pgfcm._cluster[])
RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    plan.distances := CASE plan.distances WHEN 'looped' THEN 'looped' ELSE 'direct' END;
    RETURN format('CASE j %s END', array_to_string(
        pgfcm._each('WHEN %2$s THEN %1$s', pgfcm._distances_sql(rows, plan, clusters)), ' '));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._likelihood_layers(rows pgfcm._rows, clustering pgfcm._clustering) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names CONSTANT text[] := pgfcm._each('surprise%s', pgfcm._k(clustering));
BEGIN
    rows := pgfcm._layer(rows, ARRAY(
        SELECT format('pgfcm._cost(%L::text, qs[%s], %s, %s) AS surprise%2$s', clustering.kernel, j,
                      pgfcm._literal(gain), pgfcm._literal(bias))
        FROM generate_series(1, pgfcm._k(clustering)) AS j, pgfcm._density_cost(clustering, j)));
    rows := pgfcm._layer(rows, ARRAY[format('least(%s) AS least_surprise', pgfcm._list(names))], names);
    RETURN pgfcm._layer(rows, ARRAY[format('ln%s - least_surprise AS log_likelihood', pgfcm._sum(
        pgfcm._each('pgfcm._affinity(''softmax''::text, %s, least_surprise, ''1''::float8)', names)))]);
END
$$;

-- Beyond this size of a feature, float4 could no longer tell which cluster is the nearest.
CREATE OR REPLACE FUNCTION pgfcm._safe_bound(clustering pgfcm._clustering) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT least(
            1000 * sqrt(max(pgfcm._dot(centroid, centroid)
                            + coalesce((SELECT max(entry) FROM unnest(covariance) AS entry), clustering.spread, 1))),
            1e9)
        FROM unnest(clustering.clusters));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._needs_memberships(outputs text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN outputs && '{loss,membership,memberships,purity,entropy}'::text[];

CREATE OR REPLACE FUNCTION pgfcm._scores_plan(
    data pgfcm._data, clustering pgfcm._clustering, outputs text[], usage text)
RETURNS pgfcm._plan
LANGUAGE sql STABLE
RETURN pgfcm._plan(
    data, clustering,
    CASE WHEN outputs && '{qs,runner_up,log_likelihood}'::text[] THEN 'all'
         WHEN pgfcm._needs_memberships(outputs) AND (clustering).rule <> 'nearest' THEN 'memberships' ELSE 'best' END,
    usage);

-- Rows that are unusable or without weight are left out. With every_row they stay, and their result columns are NULL.
-- The centers are those for euclidean.
CREATE OR REPLACE FUNCTION pgfcm._planned_scores_sql(
    data pgfcm._data, plan pgfcm._plan, clustering pgfcm._clustering, outputs text[], carried text[],
    every_row boolean, centers pgfcm._cluster[])
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(clustering);
    is_round CONSTANT boolean := pgfcm._is_round(clustering);
    is_soft CONSTANT boolean := pgfcm._needs_memberships(outputs) AND clustering.rule <> 'nearest';
    -- An expanded square is too rough for the root of a small distance: in float4 always, in float8 on a centroid.
    is_rough CONSTANT boolean := plan.distances IN ('expanded', 'folded') AND 'distance' = ANY (outputs)
                                 AND (plan.backend = 'vector' OR pgfcm._has_point_mass(clustering));
    rows pgfcm._rows := pgfcm._feature_rows(data, plan, pgfcm._d(clustering), carried, NOT every_row, NULL);
    columns text[] := pgfcm._each('%s AS s%s', rows.keep[:cardinality(carried)]);
    wanted CONSTANT text[] := outputs || CASE WHEN 'log_likelihood' = ANY (outputs) THEN '{qs}'
                                              WHEN 'distance' = ANY (outputs) OR is_round THEN '{q}' END::text[];
    cost text;  -- without a price
    output text;
BEGIN
    IF NOT every_row AND NOT pgfcm._is_in_memory(data) THEN
        rows.filter := nullif(concat_ws(' AND ', rows.filter, rows.weight || ' > ''0'''), '');
    END IF;
    rows.keep := rows.keep || CASE WHEN 'x' = ANY (outputs) AND plan.layout <> 'vector' THEN rows.x_columns END;
    IF NOT outputs <@ '{i,w,x}' THEN
        rows := pgfcm._with_inputs(rows, plan, clustering, data.is_batch,
                                   CASE WHEN NOT pgfcm._is_in_memory(data) THEN pgfcm._safe_bound(clustering) END);
        IF is_rough OR 'euclidean' = ANY (outputs) OR 'x' = ANY (outputs) AND plan.layout = 'vector' THEN
            rows.keep := rows.keep || ARRAY(SELECT unnest(rows.inputs) EXCEPT SELECT unnest(rows.keep));
        END IF;
        rows := pgfcm._memberships(rows, plan, CASE WHEN is_soft THEN clustering ELSE pgfcm._crisp(clustering) END,
                                   wanted);
        rows.keep := rows.keep || CASE WHEN is_soft THEN pgfcm._each('r%s', k) END;
    END IF;
    cost := CASE WHEN is_round THEN rows.q ELSE 'best' END;
    IF is_rough THEN
        rows := pgfcm._kept_layer(CASE WHEN is_soft THEN pgfcm._unfenced(rows) ELSE rows END, 'own_q', format(
            CASE WHEN is_round THEN '%2$s' ELSE 'CASE WHEN %1$s > %3$s THEN %1$s ELSE %2$s END' END,
            rows.q, pgfcm._own_distance_sql(rows, plan, clustering.clusters),
            pgfcm._literal(pgfcm._least_expanded_q(clustering))));
        rows.q := 'own_q';
        cost := CASE WHEN is_round THEN 'own_q' ELSE format(
            'own_q * (%s)[j]', pgfcm._literal(ARRAY(SELECT gain FROM unnest(clustering.clusters)))) END;
    END IF;
    IF 'log_likelihood' = ANY (outputs) THEN
        rows := pgfcm._likelihood_layers(rows, clustering);
    END IF;

    FOREACH output IN ARRAY outputs LOOP
        columns := columns || format(
            CASE WHEN every_row AND output IN ('cluster', 'membership', 'memberships', 'distance')
                 THEN 'CASE WHEN best < ''Infinity'' THEN %s END AS %s' ELSE '%s AS %s' END,
            CASE output
                WHEN 'w' THEN pgfcm._weighted(rows)
                WHEN 'x' THEN rows.x_array
                WHEN 'cluster' THEN 'j'
                WHEN 'cost' THEN 'best'
                WHEN 'q' THEN rows.q
                WHEN 'euclidean' THEN pgfcm._own_distance_sql(rows, plan, centers)
                WHEN 'loss' THEN pgfcm._loss_sql(rows, clustering)
                WHEN 'membership' THEN CASE WHEN is_soft THEN 'top' ELSE '''1''::float8' END
                WHEN 'memberships' THEN pgfcm._memberships_sql(clustering)
                WHEN 'distance' THEN format(
                    'pgfcm._reported_distance(%L::text, %L::text, %s, %s, %s)',
                    clustering.kernel, clustering.metric, pgfcm._literal(clustering.unit), cost, rows.q)
                WHEN 'purity' THEN 'top * top * ' || pgfcm._sum(pgfcm._each('r%1$s * (r%1$s + ''1e-100'')', k))
                WHEN 'entropy' THEN '-ln(top) - top * ' || pgfcm._sum(pgfcm._each('r%1$s * ln(r%1$s + ''1e-300'')', k))
                ELSE output END,
            output);
    END LOOP;
    RETURN pgfcm._with_held(rows, format('SELECT %s FROM %s', pgfcm._list(columns), pgfcm._from(rows)));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._scores_sql(
    data pgfcm._data, clustering pgfcm._clustering, outputs text[], carried text[] = '{}', usage text = 'once',
    every_row boolean = false, centers pgfcm._cluster[] = NULL)
RETURNS text
LANGUAGE sql STABLE
RETURN pgfcm._planned_scores_sql(
    data, pgfcm._scores_plan(data, clustering, outputs, usage), clustering, outputs, carried, every_row, centers);

-- The single value of a query that reads those scores from a relation named scores. If the data is in memory, it may
-- read the column numbers too.
CREATE OR REPLACE FUNCTION pgfcm._ask_scores(
    type anyelement, data pgfcm._data, clustering pgfcm._clustering, outputs text[], query text,
    numbers float8[] = NULL, usage text = 'once')
RETURNS anyelement
LANGUAGE plpgsql STABLE AS $$
DECLARE
    plan CONSTANT pgfcm._plan := pgfcm._scores_plan(data, clustering, outputs, usage);
    name CONSTANT text := CASE WHEN plan.is_prepared THEN pgfcm._prepared_name(data, plan, clustering, query) END;
BEGIN
    IF name IS NULL OR NOT pgfcm._is_prepared(name) THEN
        query := format('WITH scores AS NOT MATERIALIZED (%s) SELECT * FROM (%s) AS query',
                        pgfcm._planned_scores_sql(data, plan, clustering, outputs, '{}', false, NULL), query);
        IF name IS NULL THEN
            RETURN pgfcm._ask(type, data, query, numbers);
        END IF;
        PERFORM pgfcm._prepare_query(name, query, data.points, plan, pgfcm._k(clustering));
    END IF;
    RETURN pgfcm._run_prepared(type, name, plan, clustering.clusters, numbers, NULL);
END
$$;
