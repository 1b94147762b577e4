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

-- The shape of a column from its different values, in order, and the share of the weight below each.
CREATE OR REPLACE FUNCTION pgfcm._shape_of(l int, sorted float8[], below float8[], handful_share float8)
RETURNS pgfcm._shape
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    steps CONSTANT int := 400;
    few_values CONSTANT int := 10;
    clipped CONSTANT float8 := pgfcm._constant('clipped_share');
    outermost CONSTANT float8 := greatest(clipped, handful_share);
    core CONSTANT pgfcm._fence := ROW(l, sorted[width_bucket(outermost, below)],
                                      sorted[width_bucket(1 - outermost, below)]);
    fence CONSTANT pgfcm._fence := pgfcm._widened(core, '{}', pgfcm._constant('stray_ranges'));
    quantiles float8[];
    x float8;
BEGIN
    FOR step IN 1..steps LOOP
        x := sorted[width_bucket(least(greatest((step - 0.5::float8) / steps, clipped), 1 - clipped) - 1e-9, below)];
        quantiles[step] := CASE WHEN x < fence.low THEN core.low WHEN x > fence.high THEN core.high ELSE x END;
    END LOOP;
    RETURN ROW(l, core, ARRAY(SELECT unnest(quantiles) ORDER BY 1), cardinality(sorted) <= few_values);
END
$$;

-- Those of all such columns, from a raw sample.
CREATE OR REPLACE FUNCTION pgfcm._shapes(raw pgfcm._data) RETURNS pgfcm._shape[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    handful_share CONSTANT float8 := pgfcm._handful_weight(raw) / raw.weight;
    measured CONSTANT int[] := pgfcm._measured_features((raw.space).features);
BEGIN
    RETURN ARRAY(
        SELECT pgfcm._shape_of(l, array_agg(value ORDER BY value), array_agg(below ORDER BY value), handful_share)
        FROM (SELECT l, x[l] AS value,
                     (sum(sum(w)) OVER (PARTITION BY l ORDER BY x[l]) - sum(w))
                         / sum(sum(w)) OVER (PARTITION BY l) AS below
              FROM unnest(raw.points), unnest(measured) AS l WHERE x[l] * 0 = 0 GROUP BY 1, 2) AS different
        GROUP BY l ORDER BY l);
END
$$;

-- The features that are like flags: they take two values, or the same one in 95% of the rows.
CREATE OR REPLACE FUNCTION pgfcm._coarse_features(shapes pgfcm._shape[]) RETURNS int[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT l FROM unnest(shapes)
             WHERE (SELECT count(*) <= 2 OR max(size) >= 0.95 * sum(size)
                    FROM (SELECT count(*) AS size FROM unnest(quantiles) AS x GROUP BY x) AS different));
