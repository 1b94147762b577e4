-- The validity indices that sum over rows. One pass gives them all, but for a correction to Davies-Bouldin.

CREATE OR REPLACE FUNCTION pgfcm._round_model(model pgfcm._model, centroids pgfcm._cluster[]) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
BEGIN
    model := pgfcm._with_algorithm(model, 'kmeans');
    model.clusters := ARRAY(SELECT pgfcm._round(centroid) FROM unnest(centroids));
    model.k := cardinality(centroids);
    RETURN model;
END
$$;

-- The squared Euclidean distance between every two of some clusters.
CREATE OR REPLACE FUNCTION pgfcm._apart(model pgfcm._model, clusters pgfcm._cluster[], vector_schema text)
RETURNS float8[]
LANGUAGE sql STABLE
RETURN pgfcm._distance_table(pgfcm._round_model(model, clusters), clusters, vector_schema);

-- One pass over a level: the moments of each cluster's members, and totals[j], which are their number and their
-- weighted sums of: 2 the distance to the centroid, 3 its square, 4 the objective, 5 the sum of u², 6 the entropy
-- of u, 7 the log-likelihood. Those that do not apply may be left off the end.
CREATE OR REPLACE FUNCTION pgfcm._survey(
    model pgfcm._model, data pgfcm._data, level float8, OUT moments pgfcm._moments[], OUT totals float8[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows;
    is_soft CONSTANT boolean := model.rule <> 'nearest';
    figures text[] := '{sqrt(best),best}';
    purity text := '1::float8';
    entropy text := '0::float8';
BEGIN
    IF is_soft THEN
        purity := format('top * top * %s', pgfcm._sum(pgfcm._each('pgfcm._power(r%s, ''2''::float8)', model.k)));
        entropy := format('-ln(top) - top * %s', pgfcm._sum(pgfcm._each('r%1$s * ln(r%1$s + ''1e-300'')', model.k)));
    END IF;
    IF model.covariance IS NOT NULL AND (NOT is_soft OR model.m < 2) THEN
        model.n := 0;  -- the shortcut for large tables would skip distances that the likelihood needs
    END IF;
    rows := pgfcm._members(model, data, level);
    IF is_soft OR model.covariance IS NOT NULL THEN
        rows := pgfcm._layer(rows, pgfcm._each('%s AS figure%s', ARRAY[
            CASE WHEN model.covariance IS NULL THEN 'best'
                 ELSE pgfcm._own_distance_sql(rows, (pgfcm._round_model(model, model.clusters)).clusters) END,
            pgfcm._objective_sql(model),
            purity, entropy]));
        rows.keep := rows.keep || pgfcm._each('figure%s', 4);
        figures := 'sqrt(figure1)'::text || pgfcm._each('figure%s', 4);
    END IF;
    IF model.kernel <> 'distance' THEN
        rows := pgfcm._likelihood_layer(rows, model);
        rows.keep := rows.keep || 'log_likelihood'::text;
        figures := figures || 'log_likelihood'::text;
    END IF;
    SELECT * INTO moments, totals
    FROM pgfcm._member_sums(model, data, level, rows, pgfcm._pivots(model, rows.shape), NULL, figures);
END
$$;

-- Davies and Bouldin measure from the members' means, which only the survey reveals. So a second pass corrects its
-- distances from the centroids. On a large table whose means are next to the centroids, it reads just enough
-- rows for an error of about 1e-5.
CREATE OR REPLACE FUNCTION pgfcm._davies_bouldin(
    model pgfcm._model, data pgfcm._data, level float8, moments pgfcm._moments[], totals float8[])
RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    present CONSTANT int[] := ARRAY(SELECT j FROM generate_series(1, model.k) AS j WHERE moments[j].weight > 0);
    means CONSTANT pgfcm._cluster[] := ARRAY(SELECT pgfcm._round(mean) FROM unnest(moments));
    apart CONSTANT float8[] := pgfcm._apart(model, means, data.vector_schema);
    share float8;
    rows pgfcm._rows;
    figure text;
    radii float8[];
BEGIN
    SELECT least(1, greatest(50000 / sum(totals[j][1]),
                             max(1e10 * pgfcm._distance(means[j].centroid, model.clusters[j].centroid, NULL)
                                 * moments[j].weight / nullif(totals[j][3], 0) / totals[j][1])))
    INTO share FROM unnest(present) AS j;
    share := CASE WHEN level = 0 OR share > 0.5 THEN 1 ELSE share END;

    rows := pgfcm._members(pgfcm._crisp(model), data, level * share);
    figure := format('sqrt(%s)', pgfcm._own_distance_sql(rows, means));
    IF share < 1 THEN
        figure := format('%s - sqrt(%s)', figure,
                         pgfcm._own_distance_sql(rows, (pgfcm._round_model(model, model.clusters)).clusters));
    END IF;
    radii := pgfcm._ask(NULL::float8[], data, level * share, format(
        'SELECT pg_catalog.array_agg(radius ORDER BY j) FROM generate_series(1, %s) AS j
         LEFT JOIN (SELECT j, sum(%s) / sum(%s) AS radius FROM %s GROUP BY j) AS radii USING (j)',
        model.k, pgfcm._weighted(rows, format('(%s)', figure)), pgfcm._weighted(rows), pgfcm._from(rows)));
    IF share < 1 THEN
        radii := ARRAY(SELECT coalesce(radii[j], 0) + totals[j][2] / nullif(moments[j].weight, 0)
                       FROM generate_series(1, model.k) AS j);
    END IF;
    RETURN (SELECT avg((SELECT max((radii[a] + radii[b]) / sqrt(nullif(apart[a][b], 0))) FROM unnest(present) AS b))
            FROM unnest(present) AS a);
END
$$;

-- The indices of a level, without those that do not apply, and then its rows and weight. Sums are multiplied by scale.
CREATE OR REPLACE FUNCTION pgfcm._indices(model pgfcm._model, data pgfcm._data, level float8, scale float8 = 1)
RETURNS TABLE (metric text, value float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    survey CONSTANT record := pgfcm._survey(model, data, level);
    moments CONSTANT pgfcm._moments[] := survey.moments;
    totals CONSTANT float8[] := survey.totals;
    total CONSTANT float8[] := ARRAY(SELECT (SELECT sum(totals[j][i]) FROM generate_series(1, model.k) AS j)
                                     FROM generate_series(1, 7) AS i);
    overall CONSTANT pgfcm._moments := pgfcm._overall(moments);
    n CONSTANT float8 := scale * greatest(overall.weight, total[1]);  -- a row with a weight below 1 is still a row
    k CONSTANT int := (SELECT count(*) FROM unnest(moments) WHERE weight > 0);
    is_soft CONSTANT boolean := model.rule <> 'nearest';
    objective CONSTANT float8 := coalesce(total[4], total[3]);
    within CONSTANT float8 := total[3] - pgfcm._pull(moments, model.clusters);
    among CONSTANT float8 := pgfcm._pull(moments, array_fill(pgfcm._round(overall.mean), ARRAY[model.k]));
    apart float8[];
    closest float8;
BEGIN
    IF model.covariance IS NULL THEN
        apart := pgfcm._apart(model, model.clusters, data.vector_schema);
        SELECT min(q) INTO closest FROM unnest(apart) WITH ORDINALITY AS pair (q, i) WHERE (i - 1) % (model.k + 1) > 0;
    END IF;
    RETURN QUERY
    SELECT * FROM (VALUES
        ('objective', pgfcm._reported_objective(model.kernel, model.unit, scale * objective)),
        ('partition_coefficient', CASE WHEN is_soft THEN total[5] / overall.weight END),
        ('partition_entropy', CASE WHEN is_soft THEN abs(total[6]) / overall.weight END),
        ('xie_beni', objective / overall.weight / nullif(closest, 0)),
        ('davies_bouldin', CASE WHEN k > 1 THEN pgfcm._davies_bouldin(model, data, level, moments, totals) END),
        ('calinski_harabasz', CASE WHEN k > 1 AND within > 1e-14 * total[3]
                                   THEN among / within * (n - k) / (k - 1) END),
        ('log_likelihood', scale * total[7]),
        ('bic', pgfcm._bic(model, scale * total[7], n)),
        ('rows', total[1]),
        ('weight', overall.weight)
    ) AS indices (metric, value) WHERE indices.value IS NOT NULL;
END
$$;
