-- Which sample helps a level, and how far it can be trusted.

-- The size that took the least time. A rule on memberships needs the table's solution to more digits.
CREATE OR REPLACE FUNCTION pgfcm._helper(data pgfcm._data, level float8, by_membership boolean = false) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    size CONSTANT float8 := pgfcm._level_size(data, level);
    wanted CONSTANT float8 := least(size / 8, CASE WHEN by_membership THEN 90 ELSE 65 END * sqrt(size));
BEGIN
    RETURN CASE WHEN data.whole THEN NULL
                -- Picking a level's rows takes a scan, which a few rows do not repay.
                WHEN data.divisible AND wanted >= greatest(3 * cardinality(data.sample), data.rows / 50)
                THEN wanted / data.rows
                WHEN size >= 4 * cardinality(data.sample) THEN 0 END;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._larger_helper(data pgfcm._data, level float8, helper float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (data).divisible AND 4 * pgfcm._level_size(data, helper) <= 0.25 * (data).rows * level
            THEN 4 * pgfcm._level_size(data, helper) / (data).rows END;

-- A helper needs enough rows for the entries of covariances, or near the boundaries of nearly crisp clusters.
CREATE OR REPLACE FUNCTION pgfcm._can_correct(model pgfcm._model, data pgfcm._data, helper float8) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN pgfcm._level_size(data, helper) >= (model).k * CASE
    WHEN (model).covariance IS NOT NULL THEN greatest(15 * cardinality(((model).clusters[1]).whitener), 150)
    WHEN (model).m >= 1.1 THEN 0
    ELSE greatest(4 * cardinality((model).features), 150) END;

-- How far apart, as a movement, the solutions of a sample and of the table are likely to be.
CREATE OR REPLACE FUNCTION pgfcm._sampling_error(model pgfcm._model, data pgfcm._data, level float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN sqrt((model).k * coalesce(cardinality(((model).clusters[1]).whitener), 1) / pgfcm._level_size(data, level));

-- A helper's goal. Steps much shorter than the square root of eps are of no use to a rule on the objective.
CREATE OR REPLACE FUNCTION pgfcm._within(goal pgfcm._goal, tolerance float8, max_iter int, damping float8 = 0)
RETURNS pgfcm._goal
LANGUAGE sql IMMUTABLE
RETURN ROW((goal).by_membership, (goal).eps, least((goal).max_iter, max_iter),
           greatest(tolerance, CASE WHEN NOT (goal).by_membership THEN sqrt((goal).eps) / 5 END), damping)::pgfcm._goal;
