-- Choosing m. On wide or weakly separated data, a large one draws fuzzy c-means' centroids together.

-- Whether two centroids have ended closer than a tenth of their distance in the seeds.
CREATE OR REPLACE FUNCTION pgfcm._have_merged(clustering pgfcm._clustering, seeds pgfcm._clustering) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    now CONSTANT float8[] := pgfcm._distances(clustering.clusters, clustering);
    before CONSTANT float8[] := pgfcm._distances(seeds.clusters, seeds);
BEGIN
    RETURN EXISTS (SELECT FROM unnest(now, before) WITH ORDINALITY AS pair (q, seeded, i)
                   WHERE q < seeded / 100 AND (i - 1) % (pgfcm._k(seeds) + 1) > 0);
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

-- Solves from a start. If centroids merge that the seeds have apart, it lowers m and solves again, unless the user has
-- given m. better_m is then one that would keep them apart.
CREATE OR REPLACE FUNCTION pgfcm._solve_apart(
    start pgfcm._clustering, seeds pgfcm._clustering, data pgfcm._data, goal pgfcm._goal, sample pgfcm._data,
    is_m_given boolean, OUT solution pgfcm._solution, OUT better_m float8)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    LOOP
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
