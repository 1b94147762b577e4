-- The validity indices that sum over rows. One pass finds the means of the clusters' members, and another the rest.

-- The mean over the clusters of the worst (radius a + radius b) / (distance from a to b).
CREATE OR REPLACE FUNCTION pgfcm._davies_bouldin(means pgfcm._clustering, radii float8[]) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    apart CONSTANT float8[] := pgfcm._distances(means.clusters, means);
    present CONSTANT int[] := ARRAY(SELECT j FROM generate_subscripts(radii, 1) AS j WHERE radii[j] IS NOT NULL);
BEGIN
    RETURN (SELECT avg((SELECT max((radii[a] + radii[b]) / sqrt(nullif(abs(apart[a][b]), 0)))
                        FROM unnest(present) AS b WHERE b <> a))
            FROM unnest(present) AS a);
END
$$;

-- The indices of some data, without those that do not apply, and then its rows and weight. The sums of a fraction of
-- a table are scaled up to all of it.
CREATE OR REPLACE FUNCTION pgfcm._indices(clustering pgfcm._clustering, data pgfcm._data)
RETURNS TABLE (metric text, value float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_soft CONSTANT boolean := clustering.rule <> 'nearest';
    scale CONSTANT float8 := 1 / data.fraction;
    figures CONSTANT text[] := '{loss,euclidean}'::text[] || CASE WHEN is_soft THEN '{purity,entropy}'::text[] END
                               || CASE WHEN clustering.kernel <> 'distance' THEN '{log_likelihood}'::text[] END;
    moments CONSTANT pgfcm._moments[] := (pgfcm._sums(data, pgfcm._crisp(clustering))).moments;
    means CONSTANT pgfcm._clustering :=
        pgfcm._kmeans_at(clustering, ARRAY(SELECT pgfcm._round_cluster(mean) FROM unnest(moments)));
    by_cluster jsonb;
    total record;
    n float8;
BEGIN
    by_cluster := pgfcm._ask(NULL::jsonb, data, format(
        'SELECT pg_catalog.jsonb_agg(sums) FROM (
             SELECT cluster, count(*) AS rows, sum(w) AS weight, sum(w * sqrt(euclidean)) AS radius, %s
             FROM (%s) AS scores GROUP BY cluster) AS sums',
        pgfcm._list(pgfcm._each('sum(w * %1$s) AS %1$s', figures)),
        pgfcm._scores_sql(data, clustering, '{cluster,w}'::text[] || figures, centers => means.clusters)));
    PERFORM pgfcm._require_rows(data, jsonb_array_length(by_cluster));
    SELECT count(s.rows) AS k, sum(s.rows) AS rows, sum(weight) AS weight, sum(loss) AS objective,
           sum(euclidean) AS within, sum(purity) AS purity, sum(entropy) AS entropy,
           sum(log_likelihood) AS log_likelihood, array_agg(radius / weight ORDER BY cluster) AS radii
    INTO total
    FROM generate_series(1, pgfcm._k(clustering)) AS cluster
    LEFT JOIN jsonb_to_recordset(by_cluster) AS s (
        cluster int, rows float8, weight float8, radius float8, loss float8, euclidean float8, purity float8,
        entropy float8, log_likelihood float8) USING (cluster);
    n := scale * greatest(total.weight, total.rows);  -- a row with a weight below 1 is still a row

    RETURN QUERY
    SELECT indices.* FROM (
        SELECT pgfcm._excess_error(moments, array_fill(pgfcm._round_cluster((pgfcm._overall(moments)).mean),
                                                       ARRAY[pgfcm._k(clustering)]))
               * total.weight / pgfcm._weight_of(moments)) AS among (error),
    LATERAL (VALUES
        ('objective', pgfcm._reported_objective(clustering.kernel, clustering.unit, scale * total.objective)),
        ('partition_coefficient', total.purity / total.weight),
        ('partition_entropy', abs(total.entropy) / total.weight),
        ('xie_beni', CASE WHEN pgfcm._is_round(clustering)
                          THEN total.objective / total.weight / nullif(pgfcm._closest_pair(clustering), 0) END),
        ('davies_bouldin', CASE WHEN total.k > 1 THEN pgfcm._davies_bouldin(means, total.radii) END),
        ('calinski_harabasz', CASE WHEN total.k > 1 AND total.within > 1e-24 * among.error
                                   THEN among.error / total.within * (n - total.k) / (total.k - 1) END),
        ('log_likelihood', scale * total.log_likelihood),
        ('bic', pgfcm._bic(clustering, scale * total.log_likelihood, n)),
        ('rows', total.rows),
        ('weight', total.weight)
    ) AS indices (metric, value) WHERE indices.value IS NOT NULL;
END
$$;
