-- Choosing m. On wide or weakly separated data, a large one draws fuzzy c-means' centroids together. A small one makes
-- every membership 0 or 1.

-- How many dimensions the rows really use in their clusters: (Σλ)² / Σλ² of their directions from the mean. That is
-- one over the mean squared cosine between two such directions, so no covariance is needed. Rows of one cluster are
-- not paired, because their own mean sets them against each other. NULL if there are no other pairs.
CREATE OR REPLACE FUNCTION pgfcm._effective_dimension(seeds pgfcm._clustering, sample pgfcm._data) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_pairs CONSTANT int := 1000;  -- the error is then a few percent
    points CONSTANT pgfcm._point[] := sample.points;
    moments CONSTANT pgfcm._moments[] := (pgfcm._sums(sample, seeds)).moments;
    -- Each point's number and its cluster, in a random order.
    scored CONSTANT int[] := pgfcm._ask_scores(NULL::int[], sample, seeds, '{i,cluster}', format(
        'SELECT array_agg(ARRAY[i, cluster] ORDER BY pgfcm._random(%s, 0, i)) FROM scores', sample.seed));
    point pgfcm._point;
    last pgfcm._point;
    length float8;
    last_length float8;
    cosine float8;
    weight float8 := 0;
    overlap float8 := 0;
BEGIN
    FOR t IN 1..least(cardinality(points), most_pairs) LOOP
        point := points[scored[t][1]];
        point.x := pgfcm._plus(point.x, -1, moments[scored[t][2]].mean);
        length := sqrt(pgfcm._dot(point.x, point.x));
        IF scored[t][2] <> scored[t - 1][2] AND length > 0 AND last_length > 0 THEN
            cosine := pgfcm._flush(pgfcm._dot(point.x, last.x) / length / last_length);
            weight := weight + point.w * last.w;
            overlap := overlap + point.w * last.w * cosine ^ 2;
        END IF;
        last := point;
        last_length := length;
    END LOOP;
    RETURN weight / nullif(overlap, 0);
END
$$;

-- The default m counts features. Wide rows, such as embeddings, often use far fewer dimensions, and then those count.
CREATE OR REPLACE FUNCTION pgfcm._suitable_m(start pgfcm._clustering, seeds pgfcm._clustering, sample pgfcm._data)
RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    wide CONSTANT int := 50;
    far_fewer CONSTANT float8 := 0.6;  -- of the features
    -- Centroids that are kept on a sphere cannot sink to the rows' mean, so they stay apart under a larger m.
    softness CONSTANT float8 := CASE WHEN pgfcm._is_spherical(start.metric) THEN 10 ELSE 5 END;
    dimension float8;
BEGIN
    IF pgfcm._d(start) > wide THEN
        dimension := pgfcm._effective_dimension(seeds, pgfcm._for_starts(sample));
    END IF;
    RETURN CASE WHEN dimension < far_fewer * pgfcm._d(start)
                THEN least(round((1 + softness / dimension)::numeric, 3), 2) ELSE start.m END;
END
$$;

-- Whether two centroids have ended far closer than they were in the seeds.
CREATE OR REPLACE FUNCTION pgfcm._have_merged(clustering pgfcm._clustering, seeds pgfcm._clustering) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    now CONSTANT float8[] := pgfcm._distances(clustering.clusters, clustering);
    before CONSTANT float8[] := pgfcm._distances(seeds.clusters, seeds);
BEGIN
    RETURN EXISTS (SELECT FROM unnest(now, before) WITH ORDINALITY AS pair (q, seeded, i)
                   WHERE q < seeded * pgfcm._constant('merged_share') AND (i - 1) % (pgfcm._k(seeds) + 1) > 0);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._may_merge(clustering pgfcm._clustering) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (clustering).rule = 'ratio' AND pgfcm._is_round(clustering) AND (clustering).m >= 1.0001;

-- Halves m - 1 until the sample's clusters stay apart.
CREATE OR REPLACE FUNCTION pgfcm._workable_m(start pgfcm._clustering, seeds pgfcm._clustering, sample pgfcm._data)
RETURNS float8
LANGUAGE plpgsql STABLE AS $$
BEGIN
    LOOP
        start.m := round((1 + (start.m - 1) / 2)::numeric, 6);
        EXIT WHEN NOT pgfcm._may_merge(start) OR NOT pgfcm._have_merged(
            (pgfcm._iterate(start, sample, pgfcm._goal_of('auto', 'step', 1e-5, 300))).next, seeds);
    END LOOP;
    RETURN start.m;
END
$$;

-- Solves from a start, with an m that suits the sample. If centroids merge that the seeds have apart, it lowers m and
-- solves again. An m that the user has given stays, and better_m is then one that would keep them apart.
CREATE OR REPLACE FUNCTION pgfcm._solve_apart(
    start pgfcm._clustering, seeds pgfcm._clustering, data pgfcm._data, goal pgfcm._goal, sample pgfcm._data,
    is_m_given boolean, OUT solution pgfcm._solution, OUT better_m float8)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pgfcm._may_merge(start) AND NOT is_m_given THEN
        start.m := pgfcm._suitable_m(start, seeds, sample);
    END IF;
    LOOP
        goal.merged_q := CASE WHEN pgfcm._may_merge(start) AND NOT is_m_given AND seeds.moments IS NOT NULL
                              THEN pgfcm._closest_pair(seeds) * pgfcm._constant('merged_share') / 2 END;
        solution := pgfcm._solve(start, data, goal, sample);
        EXIT WHEN solution.outcome = 'far_rows' OR NOT pgfcm._may_merge(start)
               OR NOT pgfcm._have_merged(solution.clustering, seeds);
        IF seeds.moments IS NULL THEN
            -- Seeds that K-means has not seen are no yardstick.
            seeds := pgfcm._polish(seeds, sample);
            EXIT WHEN NOT pgfcm._have_merged(solution.clustering, seeds);
            start.clusters := seeds.clusters;
        END IF;
        start.m := pgfcm._workable_m(start, seeds, sample);
        better_m := CASE WHEN is_m_given THEN start.m END;
        EXIT WHEN is_m_given;
        goal.far_q := NULL;
    END LOOP;
END
$$;
