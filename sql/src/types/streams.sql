-- What the stages of online learning hand to each other.

CREATE TYPE pgfcm._column AS (numbers float8[]);

-- Rows in engine units. Features that travel as columns are packed as columns, which is quicker.
CREATE TYPE pgfcm._batch AS (
    rows pgfcm._row[],
    columns pgfcm._column[]  -- each feature's values, and then the weights
);

-- A batch, and the rows around it that cannot be learnt. See pgfcm._cut_sql.
CREATE TYPE pgfcm._cut AS (batch pgfcm._batch, total bigint, size bigint, unfit bigint, culprit float8[]);

-- What learning some rows has led to.
CREATE TYPE pgfcm._lesson AS (
    clusters pgfcm._cluster[],
    moments pgfcm._moments[],
    sizes bigint[],
    objective float8,   -- of the rows learnt, each scored before its batch
    learnt bigint,
    incomplete bigint,  -- rows left out because of missing values
    unfit bigint,       -- rows left out because of their weight or their size
    culprit text        -- what was wrong with the first of those
);
