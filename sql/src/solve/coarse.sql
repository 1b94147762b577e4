-- Coarse samples, and the sampled correction.
--
-- Let S(c) be the moments that a pass over the data finds at clusters c, and s(c) those of a coarse sample. After one
-- pass over the data at c0, the sample iterates on
--
--     s(c) + S(c0) - s(c0),
--
-- which is exact at c0 and nearly so around it. So many cheap iterations go most of the way that as many passes over
-- the data would. A coarse sample of a table has a coarser one in turn, down to the sample in memory.
--
-- Where clusters overlap heavily, the sample's errors outweigh the pull toward the solution, and it wanders. It then
-- gets some extra weight at c0, which damps it.

-- The size of the coarse sample for some data; NULL if it has none.
CREATE OR REPLACE FUNCTION pgfcm._coarse_rows(
    clustering pgfcm._clustering, data pgfcm._data, sample pgfcm._data, goal pgfcm._goal)
RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    size CONSTANT float8 := pgfcm._size(data);
    -- Picking a sample's rows takes a scan of the table, which a few rows do not repay.
    fewest CONSTANT float8 := greatest(2 * pgfcm._size(sample), data.rows / 50.0);
    -- At the solution for n rows, K-means has about k / n of its objective left to gain. So with this many, the first
    -- pass over the table is likely to be the last.
    enough CONSTANT float8 := CASE WHEN goal.stop = 'relative' AND goal.may_predict IS NOT TRUE
                                   THEN 3 * pgfcm._k(clustering) / nullif(goal.eps, 0) END;
    factor CONSTANT float8 :=
        pgfcm._constant('coarse_factor') * CASE clustering.stop WHEN 'membership' THEN 1.4 ELSE 1 END;
    wanted float8 := least(pgfcm._constant('coarse_share') * size, factor * sqrt(size));
BEGIN
    IF pgfcm._is_in_memory(data) OR goal.method <> 'auto' THEN
        RETURN NULL;
    ELSIF NOT data.is_sample THEN
        wanted := greatest(wanted, size / 50, CASE WHEN enough <= size / 3 THEN enough END);
    END IF;
    -- A hash would miss the rows of a heavy tail, and lead centroids away from them.
    RETURN CASE WHEN sample.is_divisible AND wanted >= fewest
                     AND (sample.has_heavy_tail AND pgfcm._is_round(clustering)) IS NOT TRUE THEN wanted
                -- Ellipsoids take on so few rows' noise, and a sample of the table would shed it only slowly.
                WHEN size >= 4 * pgfcm._size(sample) AND (pgfcm._is_round(clustering) OR NOT data.is_sample)
                    THEN pgfcm._size(sample) END;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._coarse_sample(data pgfcm._data, sample pgfcm._data, rows float8) RETURNS pgfcm._data
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN rows <= pgfcm._size(sample) THEN sample ELSE pgfcm._fraction_of(data, rows / (data).rows) END;

-- A sample needs enough rows for the entries of covariances, or near the borders of nearly crisp clusters.
CREATE OR REPLACE FUNCTION pgfcm._can_correct(clustering pgfcm._clustering, rows float8) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(
    rows >= pgfcm._k(clustering) * CASE
        WHEN pgfcm._is_round(clustering) AND (clustering).m >= 1.1 THEN 0
        ELSE greatest(pgfcm._constant('rows_per_border'), 4 * pgfcm._d(clustering),
                      pgfcm._constant('rows_per_entry') * pgfcm._covariance_entries(clustering)) END,
    false);

-- Among many features, the mean of only a few rows for each feature says little about its cluster.
CREATE OR REPLACE FUNCTION pgfcm._is_mostly_noise(sample pgfcm._data, clustering pgfcm._clustering) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN pgfcm._d(clustering) > 20 AND pgfcm._size(sample) < 3 * pgfcm._k(clustering) * pgfcm._d(clustering);

-- How long a step is likely to lie between the solutions for so many rows and for all.
CREATE OR REPLACE FUNCTION pgfcm._sampling_error(clustering pgfcm._clustering, rows float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN sqrt(pgfcm._k(clustering) * coalesce(pgfcm._covariance_entries(clustering), 1) / rows);

-- The goal of iterations on a coarse sample. Steps much shorter than the square root of eps are of no use to a rule on
-- the objective.
CREATE OR REPLACE FUNCTION pgfcm._coarse_goal(goal pgfcm._goal, length float8, max_iter int) RETURNS pgfcm._goal
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    goal.shortest := coalesce(goal.shortest, CASE goal.stop WHEN 'membership' THEN 0 ELSE sqrt(goal.eps) / 3 END);
    goal.stop := 'step';
    goal.eps := greatest(length, goal.shortest);
    goal.max_iter := least(goal.max_iter, max_iter);
    RETURN goal;
END
$$;

-- s(c) + S(c0) - s(c0), at the data's total weight.
CREATE OR REPLACE FUNCTION pgfcm._corrected(moments pgfcm._moments[], correction pgfcm._correction)
RETURNS pgfcm._moments[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF correction.target IS NULL THEN
        RETURN moments;
    END IF;
    FOR j IN 1..cardinality(moments) LOOP
        moments[j] := pgfcm._merge(pgfcm._merge(correction.target[j], 1, moments[j]), -1, correction.anchor[j]);
    END LOOP;
    RETURN pgfcm._reweigh(moments, 1 / (1 + correction.damping));
END
$$;

-- Where the coarse sample leads, after a pass at a clustering has led to next by a step of the given length. anchor
-- is s(c0), if that is known.
CREATE OR REPLACE FUNCTION pgfcm._sampled_correction(
    clustering pgfcm._clustering, next pgfcm._clustering, length float8, coarse pgfcm._data, sample pgfcm._data,
    goal pgfcm._goal, damping float8, anchor pgfcm._moments[])
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- The correction is off by about the sampling error times what it adds, so it need not be solved much more finely.
    adds CONSTANT float8 := CASE damping WHEN 0 THEN greatest(0.1, 0.4 * clustering.remainder) ELSE 3 END;
    fineness CONSTANT float8 := least(adds * pgfcm._sampling_error(clustering, pgfcm._size(coarse)), 0.3);
    target pgfcm._moments[] := next.moments;
    correction pgfcm._correction;
BEGIN
    FOR j IN 1..CASE damping WHEN 0 THEN 0 ELSE pgfcm._k(clustering) END LOOP
        target[j] := pgfcm._merge(target[j], damping, CASE
            WHEN pgfcm._is_round(clustering)
                THEN ROW(target[j].weight, clustering.clusters[j].centroid, NULL)::pgfcm._moments
            ELSE clustering.moments[j] END);
    END LOOP;
    goal.far_q := NULL;
    goal := pgfcm._coarse_goal(goal, fineness * length, CASE WHEN pgfcm._is_in_memory(coarse) THEN 11 ELSE 4 END);
    correction.target := target;
    correction.anchor := coalesce(
        anchor, (pgfcm._sums(pgfcm._loosened(coarse, clustering, goal.eps), clustering)).moments);
    correction.damping := damping;
    RETURN (pgfcm._iterate(next, coarse, goal, sample, correction)).next;
END
$$;
