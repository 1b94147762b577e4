-- Mending seeds of which some share a cluster while others cover two.

-- For each cluster: {its error, what losing it would cost, one of its rows drawn by squared distance, its weight}.
-- Only points in memory can be drawn.
CREATE OR REPLACE FUNCTION pgfcm._swap_figures(seeds pgfcm._clustering, data pgfcm._data, purpose int) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    in_memory CONSTANT boolean := pgfcm._is_in_memory(data);
    columns CONSTANT text[] := '{w,cluster,cost,runner_up}'::text[] || CASE WHEN in_memory THEN '{i}'::text[] END;
    drawn_row CONSTANT text := CASE
        WHEN in_memory
        THEN format('(max(ARRAY[w * cost / -ln(pgfcm._random(%s, (SELECT numbers[1]::int), i)), i]))[2]', data.seed)
        ELSE '1' END;
    query CONSTANT text := format($sql$
        SELECT pg_catalog.array_agg(coalesce(figures, '{0,0,1,0}') ORDER BY cluster)
        FROM generate_series(1, %s) AS cluster LEFT JOIN (
            SELECT cluster, ARRAY[sum(w * cost), sum(w * (runner_up - cost)), %s, sum(w)] AS figures
            FROM scores GROUP BY cluster) AS clusters USING (cluster)$sql$,
        pgfcm._k(seeds), drawn_row);
BEGIN
    RETURN pgfcm._ask_scores(
        NULL::float8[], data, seeds, columns, query, ARRAY[purpose],
        CASE WHEN in_memory THEN 'repeated' ELSE 'once' END);
END
$$;

-- Moves each spare centroid into the needy cluster at the same place in its list, toward that one's drawn row.
CREATE OR REPLACE FUNCTION pgfcm._relocate(
    seeds pgfcm._clustering, points pgfcm._point[], spare int[], needy int[], figures float8[])
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    before CONSTANT pgfcm._cluster[] := seeds.clusters;
    nudge CONSTANT float8 := 0.05;
    clusters pgfcm._cluster[] := before;
    centroid float8[];
    toward float8[];
BEGIN
    FOR i IN 1..cardinality(spare) LOOP
        centroid := before[needy[i]].centroid;
        toward := pgfcm._plus(points[figures[needy[i]][3]].x, -1, centroid);
        -- A far row is a start of its own. Among many features an ordinary one would win no other row,
        -- so the cluster is cut in two instead.
        IF pgfcm._dot(toward, toward) * figures[needy[i]][4] <= 2 * figures[needy[i]][1] THEN
            toward := pgfcm._times(nudge, toward);
            clusters[needy[i]] := pgfcm._round_cluster(
                pgfcm._centroid(seeds.metric, pgfcm._plus(centroid, -1, toward)));
        END IF;
        clusters[spare[i]] := pgfcm._round_cluster(pgfcm._centroid(seeds.metric, pgfcm._plus(centroid, 1, toward)));
    END LOOP;
    seeds.clusters := clusters;
    RETURN seeds;
END
$$;

-- Among many features, a small sample's centroids are mostly noise: the table gives some no rows, and has others share
-- a cluster. This polishes on a larger sample, and moves such idle centroids into the largest clusters.
CREATE OR REPLACE FUNCTION pgfcm._revive(seeds pgfcm._clustering, larger pgfcm._data, sample pgfcm._data)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(seeds);
    light CONSTANT float8 := 0.6;  -- of the mean weight
    cheap CONSTANT float8 := 0.15;  -- of the mean cost of losing a centroid
    figures float8[];
    idle int[];
    largest int[];
BEGIN
    FOR attempt IN 1..3 LOOP
        seeds := pgfcm._polish(seeds, larger);
        EXIT WHEN NOT EXISTS (SELECT FROM unnest(seeds.moments) WHERE weight < light * larger.weight / k);
        figures := pgfcm._swap_figures(seeds, larger, 0);
        idle := ARRAY(SELECT j FROM unnest(pgfcm._spare_centroids(seeds, figures, k / 2)) AS j
                      WHERE figures[j][2] < cheap * (SELECT avg(figures[t][2]) FROM generate_series(1, k) AS t));
        EXIT WHEN idle = '{}';
        largest := ARRAY(SELECT j FROM generate_series(1, k) AS j WHERE j <> ALL (idle) ORDER BY figures[j][1] DESC, j);
        seeds := pgfcm._relocate(seeds, sample.points, idle, largest, pgfcm._swap_figures(seeds, sample, attempt));
    END LOOP;
    RETURN seeds;
END
$$;

-- Up to count centroids that are cheap to lose, the cheapest first. After that one, only the clearly cheap, and of two
-- neighbors only one: each is cheap to lose while the other stays.
CREATE OR REPLACE FUNCTION pgfcm._spare_centroids(seeds pgfcm._clustering, figures float8[], count int) RETURNS int[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(seeds);
    by_cost CONSTANT int[] := ARRAY(SELECT j FROM generate_series(1, k) AS j ORDER BY figures[j][2], j);
    apart CONSTANT float8[] := CASE WHEN count > 1 THEN pgfcm._distances(seeds.clusters, seeds) END;
BEGIN
    RETURN by_cost[1] || ARRAY(
        SELECT j FROM unnest(by_cost[2:3 * count]) WITH ORDINALITY AS candidate (j, place)
        WHERE figures[j][2] < figures[by_cost[k / 2]][2] / 2
          AND place < array_position(by_cost, (SELECT t FROM generate_series(1, k) AS t WHERE t <> j
                                               ORDER BY apart[j][t] LIMIT 1))
        LIMIT count - 1);
END
$$;

-- Moves the centroids that are cheapest to lose into the clusters with the most error, polishes, and keeps
-- the outcome if the error fell. It halves their number after a failure, and stops after a few in a row. Among
-- very few centroids there is hardly another move, so after a failure it tries a fresh start instead.
CREATE OR REPLACE FUNCTION pgfcm._swap(seeds pgfcm._clustering, sample pgfcm._data) RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(seeds);
    most_attempts CONSTANT int := 30;
    few CONSTANT int := 5;
    patience CONSTANT int := CASE WHEN pgfcm._d(seeds) > 100 THEN 2 ELSE 3 END;
    count int := ceil(k / 8.0);
    failures int := 0;
    figures float8[];
    spare int[];
    needy int[];
    trial pgfcm._clustering;
BEGIN
    FOR attempt IN 1..most_attempts LOOP
        EXIT WHEN failures = patience OR k = 1 OR seeds.spread = 0;
        figures := pgfcm._swap_figures(seeds, sample, -attempt);
        spare := pgfcm._spare_centroids(seeds, figures, count);
        needy := ARRAY(SELECT j FROM generate_series(1, k) AS j
                       WHERE j <> ALL (spare) OR figures[j][1] > 10 * figures[j][2]  -- it may hold the far rows itself
                       ORDER BY figures[j][1] DESC, j OFFSET CASE WHEN failures = 1 AND k > 2 THEN 1 ELSE 0 END);
        -- The neighbors of a lost centroid make up for about half of its loss.
        count := (SELECT count(*) FROM generate_subscripts(spare, 1) AS i
                  WHERE figures[spare[i]][2] < 3 * figures[needy[i]][1]);
        EXIT WHEN count = 0;

        trial := CASE WHEN k <= few AND failures > 0
                      THEN pgfcm._kmeans_plus_plus(seeds, k, sample, attempt, is_greedy => true)
                      ELSE pgfcm._relocate(seeds, sample.points, spare[:count], needy, figures) END;
        trial := pgfcm._polish(trial, sample, to_beat => seeds.spread);
        -- A success gains a fair part of one cluster's error for each centroid that has moved.
        IF trial.spread < seeds.spread * (1 - CASE count WHEN 1 THEN 0.02 ELSE 0.15 * count END / k) THEN
            failures := 0;
        ELSE
            failures := failures + 1;
            count := ceil(count / 2.0);
        END IF;
        IF trial.spread < seeds.spread * (1 - 1e-5) THEN
            seeds := trial;
        END IF;
    END LOOP;
    RETURN seeds;
END
$$;
