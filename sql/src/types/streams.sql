-- What learning some rows online has led to.
CREATE TYPE pgfcm._learning AS (
    id uuid,               -- of its batches
    clustering pgfcm._clustering,
    sizes bigint[],
    objective float8,      -- of the rows learnt, each scored before its batch
    learnt bigint,
    -- The rows that were left out:
    incomplete bigint,     -- with missing values
    unfit bigint,          -- with an impossible weight
    unfit_weight float8,   -- the first such weight
    wild bigint,           -- far beyond all that the model has seen
    wild_point float8[],   -- the first of those
    error text             -- why the first row that could not even be read was left out; it counts as wild
);
