-- How the values of each numeric column are spread, which decides its transform, its scale and its strays.

-- The most rows that are too few to be a group, among so many.
CREATE OR REPLACE FUNCTION pgfcm._handful(rows bigint) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN rows < 20 THEN 0 ELSE least(greatest(rows / 50, 1), 10) END;

-- The weight of a handful of rows, with a margin for rounding.
CREATE OR REPLACE FUNCTION pgfcm._handful_weight(data pgfcm._data) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (pgfcm._handful((data).rows) + 0.01) * (data).weight / (data).rows;

-- Those of the features that are a column of numbers or times.
CREATE OR REPLACE FUNCTION pgfcm._measured_features(features pgfcm._feature[]) RETURNS int[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT ordinality::int FROM unnest(features) WITH ORDINALITY
             WHERE element IS NULL AND kind NOT IN ('category', 'boolean'));

-- From a raw sample. The outermost rows count as the next ones, so that no wild value shows.
CREATE OR REPLACE FUNCTION pgfcm._shapes(raw pgfcm._data) RETURNS pgfcm._shape[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    steps CONSTANT int := 400;
    few_values CONSTANT int := 10;
    outermost CONSTANT float8 := greatest(0.005, pgfcm._handful_weight(raw) / raw.weight);
    shares CONSTANT float8[] := ARRAY(SELECT least(greatest(step / (steps - 1.0), outermost), 1 - outermost)
                                      FROM generate_series(0, steps - 1) AS step);
    measured CONSTANT int[] := pgfcm._measured_features((raw.space).features);
BEGIN
    RETURN ARRAY(
        SELECT ROW(l, ARRAY(SELECT sorted[width_bucket(share * total, below)] FROM unnest(shares) AS share),
                   cardinality(sorted) <= few_values)::pgfcm._shape
        FROM (SELECT l, array_agg(value ORDER BY value) AS sorted, array_agg(below ORDER BY value) AS below,
                     sum(w) AS total
              FROM (SELECT l, x[l] AS value, sum(w) AS w,
                           sum(sum(w)) OVER (PARTITION BY l ORDER BY x[l]) - sum(w) AS below
                    FROM unnest(raw.points), unnest(measured) AS l WHERE x[l] * 0 = 0 GROUP BY 1, 2) AS different
              GROUP BY l) AS columns
        ORDER BY l);
END
$$;
