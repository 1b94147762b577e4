-- Choosing each column's transform from its shape.

-- Values as shares of the way from the first to the last, so that their powers stay in range. They are sorted.
CREATE OR REPLACE FUNCTION pgfcm._stretched(sorted float8[]) RETURNS SETOF float8
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT pgfcm._flush((x - sorted[1]) / nullif(sorted[cardinality(sorted)] - sorted[1], 0)) FROM unnest(sorted) AS x;
END;

-- NULL if the values are equal.
CREATE OR REPLACE FUNCTION pgfcm._skewness(sorted float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT (avg(u * u * u) - 3 * avg(u) * var_pop(u) - avg(u) ^ 3) / stddev_pop(u) ^ 3
            FROM pgfcm._stretched(sorted) AS u);
END
$$;

-- The logarithm that leaves a column with little skew, or else the strongest that is worth taking.
CREATE OR REPLACE FUNCTION pgfcm._log_for(shape pgfcm._shape) RETURNS pgfcm._transform
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    little_skew CONSTANT float8 := 0.5;
    width float8;
    least_width float8;
BEGIN
    SELECT coalesce(percentile_disc(0.99) WITHIN GROUP (ORDER BY abs(x)), 1),
           coalesce(percentile_disc(0.1) WITHIN GROUP (ORDER BY abs(x)), 1)
    INTO width, least_width FROM unnest(shape.quantiles) AS x WHERE x <> 0;
    WHILE width > least_width
          AND little_skew < pgfcm._skewness(ARRAY(SELECT pgfcm._transformed('log', 0, width, x)
                                                  FROM unnest(shape.quantiles) AS x))
    LOOP
        width := greatest(width / 2, least_width);
    END LOOP;
    RETURN ROW(shape.l, 'log'::text, 0::float8, width);
END
$$;

-- Whether a third of the range of these values, short of the largest few, is one gap.
CREATE OR REPLACE FUNCTION pgfcm._has_gap(sorted float8[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    enough CONSTANT int := 40;
    last CONSTANT int := floor(0.95 * cardinality(sorted));
BEGIN
    RETURN last >= enough AND EXISTS (SELECT FROM generate_series(2, last) AS i
                                      WHERE sorted[i] - sorted[i - 1] > (sorted[last] - sorted[1]) / 3);
END
$$;

-- Skew that comes from clusters of unequal size is left alone: there the large values are not many times the usual
-- one. Beyond a gap they are a cluster, and it takes more.
CREATE OR REPLACE FUNCTION pgfcm._is_skewed_amount(shape pgfcm._shape) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    much_skew CONSTANT float8 := 1;
    many_times CONSTANT float8 := 3;
    many_times_across_gap CONSTANT float8 := 30;
    large float8;
    usual float8;
    positive float8[];
BEGIN
    IF (shape.core).low < 0 OR (pgfcm._skewness(shape.quantiles) > much_skew) IS NOT TRUE THEN
        RETURN false;
    END IF;
    SELECT percentile_disc(0.99) WITHIN GROUP (ORDER BY x), percentile_disc(0.5) WITHIN GROUP (ORDER BY x),
           array_agg(x ORDER BY x)
    INTO large, usual, positive FROM unnest(shape.quantiles) AS x WHERE x > 0;
    RETURN large / CASE WHEN pgfcm._has_gap(positive) THEN many_times_across_gap ELSE many_times END > usual;
END
$$;

-- A column's standard deviation when this share of its rows at each end is moved in to the next value.
CREATE OR REPLACE FUNCTION pgfcm._clipped_deviation(shape pgfcm._shape, share float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    n CONSTANT int := cardinality(shape.quantiles);
    low CONSTANT float8 := shape.quantiles[1 + floor(share * n)];
    high CONSTANT float8 := shape.quantiles[n - floor(share * n)];
BEGIN
    RETURN (SELECT (high - low) * stddev_pop(u)
            FROM pgfcm._stretched(ARRAY(SELECT least(greatest(x, low), high) FROM unnest(shape.quantiles) AS x)) AS u);
END
$$;

-- The transform of each of these columns that needs one. The options may name the columns for either kind.
CREATE OR REPLACE FUNCTION pgfcm._choose_transforms(
    shapes pgfcm._shape[], features pgfcm._feature[], options pgfcm._options)
RETURNS pgfcm._transform[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    tail_share CONSTANT float8 := 0.05;
    heavy CONSTANT float8 := 1.5;        -- heavy tails multiply the standard deviation by more than this
    linear_within CONSTANT float8 := 3;  -- asinh's width, in standard deviations of the rows without the tails
    transforms pgfcm._transform[] := '{}';
    shape pgfcm._shape;
    name text;
    is_free boolean;
    deviation float8;
BEGIN
    FOREACH shape IN ARRAY shapes LOOP
        name := features[shape.l].column_name;
        is_free := options.scale = 'auto' AND NOT shape.has_few_values;
        IF coalesce(name = ANY (options.log), is_free AND pgfcm._is_skewed_amount(shape)) THEN
            transforms := transforms || pgfcm._log_for(shape);
        ELSIF coalesce(name = ANY (options.asinh), is_free) THEN
            deviation := pgfcm._clipped_deviation(shape, tail_share);
            IF options.asinh IS NOT NULL OR pgfcm._clipped_deviation(shape, 0) > heavy * deviation THEN
                transforms := transforms || ROW(
                    shape.l, 'asinh', shape.quantiles[cardinality(shape.quantiles) / 2],
                    linear_within * coalesce(deviation, pgfcm._clipped_deviation(shape, 0), 1))::pgfcm._transform;
            END IF;
        END IF;
    END LOOP;
    RETURN transforms;
END
$$;
