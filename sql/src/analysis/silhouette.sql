-- Silhouettes. They compare rows with rows, so they are taken on a sample of bounded size.

-- How many rows to compare, for about so many terms of a distance. A vector column's terms are all but free.
CREATE OR REPLACE FUNCTION pgfcm._silhouette_size(data pgfcm._data, terms float8) RETURNS int
LANGUAGE sql STABLE
RETURN sqrt(terms / (
    10 + cardinality(((data).space).features)
         * CASE WHEN (data).vector_schema IS NOT NULL AND pgfcm._is_one_vector(((data).space).features)
                THEN 0.02 ELSE 1 END));

-- {the silhouette, the fuzzy silhouette} of points in memory: the mean over about probes of them, each compared with
-- all. The fuzzy one weighs a row by how far its top membership is above its next.
CREATE OR REPLACE FUNCTION pgfcm._silhouettes(clustering pgfcm._clustering, sample pgfcm._data, probes int)
RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    points CONSTANT pgfcm._point[] := sample.points;
    -- A row's own weight, which is no neighbor of it. The rest of a heavier row's is at distance 0.
    own CONSTANT float8 := CASE WHEN sample.is_sample THEN (SELECT min(w) FROM unnest(points)) ELSE 1 END;
    -- The weight that a probe stands for at least.
    stride CONSTANT float8 :=
        CASE WHEN probes >= cardinality(points) THEN 0 ELSE pgfcm._total_weight(points) / probes END;
    picks CONSTANT int[] := ARRAY(SELECT i FROM unnest(points) WHERE pgfcm._random(0, 0, i) * stride < w ORDER BY i);
    at_once CONSTANT int := least(cardinality(picks), 50, greatest(2000 / pgfcm._d(clustering), 8));
    is_crisp CONSTANT boolean := clustering.rule = 'nearest';
    lead CONSTANT text := CASE
        WHEN is_crisp THEN 'NULL::float8'
        ELSE '(SELECT max(u) - min(u) FROM (SELECT unnest(memberships) AS u ORDER BY 1 DESC LIMIT 2) AS top)' END;
    -- Two rows: each point's cluster, and the lead of its top membership over its next.
    figures CONSTANT float8[] := pgfcm._ask_scores(
        NULL::float8[], sample, clustering,
        CASE WHEN is_crisp THEN '{i,cluster}' ELSE '{i,cluster,memberships}' END::text[],
        format('SELECT ARRAY[array_agg(cluster::float8 ORDER BY i), array_agg(%s ORDER BY i)] FROM scores', lead));
    -- In proportion to the model's metric.
    summed_distance CONSTANT text :=
        format('sum(w * pgfcm._reported_distance(''distance'', %L, 1, abs(qs[%%s]), NULL))', clustering.metric);
    clusters CONSTANT float8[] := ARRAY(SELECT unnest(figures[1:1]));
    rows pgfcm._clustering := pgfcm._kmeans_at(clustering, '{}');
    totals float8[];  -- for each cluster: its number, its weight, and its members' summed distance to each probe
    rated pgfcm._point[];
BEGIN
    FOR start IN 1..cardinality(picks) BY greatest(at_once, 1) LOOP
        rows.clusters := pgfcm._at_points(points, (picks || picks)[start:start + at_once - 1]);
        totals := pgfcm._ask_scores(NULL::float8[], sample, rows, '{i,w,qs}', format(
            'SELECT array_agg(total) FROM (
                 SELECT ARRAY[numbers[i], sum(w), %s] AS total FROM scores GROUP BY numbers[i]) AS totals',
            pgfcm._list(pgfcm._each(summed_distance, at_once))),
            clusters, 'repeated');
        rated := rated || ARRAY(
            SELECT ROW(i, greatest(points[i].w, stride),
                       ARRAY[coalesce((other - inside) / nullif(greatest(inside, other), 0), 0)])::pgfcm._point
            FROM unnest(picks[start:start + at_once - 1]) WITH ORDINALITY AS probe (i, t), LATERAL (
                SELECT min(totals[c][2 + t] / nullif(totals[c][2] - least(points[i].w, own), 0))
                           FILTER (WHERE totals[c][1] = clusters[i]) AS inside,
                       min(totals[c][2 + t] / totals[c][2]) FILTER (WHERE totals[c][1] <> clusters[i]) AS other
                FROM generate_subscripts(totals, 1) AS c) AS means
            WHERE other IS NOT NULL);
    END LOOP;
    RETURN (SELECT ARRAY[sum(w * x[1]) / sum(w), sum(w * figures[2][i] * x[1]) / nullif(sum(w * figures[2][i]), 0)]
            FROM unnest(rated));
END
$$;
