-- How the values of one feature, or of a category's indicators, were distributed in a fit.
CREATE TYPE pgfcm._histogram AS (
    feature int,      -- its place among the model's features; a category's first
    cuts float8[],    -- between the buckets, in source units; NULL for a category, whose buckets are its levels
    shares float8[],  -- of the weight in each bucket; a category's last is for other levels
    missing float8    -- at most this share of the source's rows had no value in the column
);

-- What pgfcm.drift compares a source with.
CREATE TYPE pgfcm._baseline AS (
    all_rows bigint,     -- with those that the fit skipped
    sample_rows float8,  -- the histograms are as exact as those of this many rows
    bias float8,         -- and may lack this share of the rows altogether
    histograms pgfcm._histogram[]
);

ALTER TABLE pgfcm._model ADD baseline pgfcm._baseline;  -- NULL in a model from 0.1.0
