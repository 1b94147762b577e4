-- Rows, and how they become points.

-- The i-th of the rows that fit_predict is given as arrays, and its results.
CREATE TYPE pgfcm._given_row AS (i int, key text, w float8, x float8[]);
CREATE TYPE pgfcm._placement AS (cluster int, membership float8, memberships float8[], distance float8);

-- Where rows come from, and how a query reads them.
CREATE TYPE pgfcm._source AS (
    relation regclass,
    sql text,                 -- what stands after FROM
    key text[],
    given pgfcm._given_row[], -- in place of a relation; the SQL reads them as $3
    key_type regtype,         -- of their key
    search_path text,         -- the caller's, where reading the source runs code that may rely on it
    distribution_column text  -- of a Citus table
);

-- The bounds of feature l, in source units.
CREATE TYPE pgfcm._fence AS (l int, low float8, high float8);

-- How the values of feature l are spread.
CREATE TYPE pgfcm._shape AS (
    l int,
    core pgfcm._fence,   -- the range of all but the outermost rows
    quantiles float8[],  -- evenly spaced, and without wild values
    has_few_values boolean
);

-- The recipe that turns a source's row into a point in engine units.
CREATE TYPE pgfcm._space AS (
    features pgfcm._feature[],
    unit float8,  -- one engine unit, in scaled units
    metric text,
    missing text,
    weight_column text,
    transforms pgfcm._transform[],
    fences pgfcm._fence[]  -- only during a fit, which does not read the rows beyond them
);

-- The i-th row in memory, which stands for rows of total weight w.
CREATE TYPE pgfcm._point AS (i int, w float8, x float8[]);

-- A data set: a table, a fraction of it that a hash picks, or points in memory.
CREATE TYPE pgfcm._data AS (
    source pgfcm._source,
    space pgfcm._space,
    fraction float8,          -- of the source's rows
    points pgfcm._point[],    -- if these are set, the source is not read
    points_id uuid,           -- tells one table, or set of points, from another
    fits_float4 boolean,      -- their squares do
    is_batch boolean,         -- the points are one of many batches, which share that id
    is_sample boolean,        -- it holds only some of the rows, so its sums are scaled up to the weight
    rows bigint,              -- the source's usable rows
    weight float8,            -- and their weight
    is_complete boolean,      -- the source has no other rows
    all_rows bigint,          -- with those others
    missing_shares float8[],  -- for each column, the share of all rows that have no value
    bias float8,              -- the share of the weight that a hash of values may have missed
    is_divisible boolean,     -- a hash picks fair samples: no value or key is repeated heavily
    has_heavy_tail boolean,   -- a few far rows hold much of the error, and these points have them
    pages bigint,             -- where the source can be read by ranges of pages
    seed int,
    tolerance float8,         -- the error that memberships and objectives may have; 0 asks for every digit
    vector_schema text,       -- where pgvector is, if it can be used
    started timestamptz       -- when the work began, if it is to report its progress
);

-- How many rows a table has.
CREATE TYPE pgfcm._counts AS (
    all_rows bigint,
    complete bigint,     -- without missing values
    usable bigint,
    weighty bigint,      -- usable, and with some weight
    weight float8,       -- of the usable rows
    bad_weights bigint,  -- impossible ones
    bad_weight float8    -- one of those
);

-- A query under construction, one layer on top of another.
CREATE TYPE pgfcm._rows AS (
    sql text,           -- the FROM clause so far
    filter text,        -- a condition that the next layer applies
    keep text[],        -- columns that every further layer passes on
    weight text,        -- a row's weight; NULL if all are 1
    x text[],           -- an expression for each feature
    x_columns text[],   -- the columns that those read
    x_array text,       -- an expression for all features as one float8[]
    is_complete text,   -- the condition that a row has a finite value for each
    inputs text[],      -- the columns that distances read
    q text,             -- an expression for the squared distance to the row's own cluster
    held text,          -- a query that sql reads under that name
    is_lateral boolean,
    depth int           -- the number of lateral layers in sight
);
