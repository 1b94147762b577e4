-- What the stages of a fit hand to each other.

-- The arguments of pgfcm.fit.
CREATE TYPE pgfcm._options AS (
    k int, algorithm text, columns text[], exclude text[], key text[], name text, schema name,
    m float8, eps float8, max_iter int, scale text, missing text, weight text, metric text,
    covariance text, init text, centroids float8[], seed int, method text, store text
);

CREATE TYPE pgfcm._source AS (
    relation regclass,
    sql text,                 -- what stands after FROM
    key text[],
    search_path text,         -- the caller's, where reading the source runs code that may rely on it
    distribution_column text  -- of a Citus table
);

-- A query under construction, one layer on top of another.
CREATE TYPE pgfcm._rows AS (
    sql text,            -- the FROM clause so far
    filter text,         -- a condition that the next layer applies
    keep text[],         -- columns that every further layer passes on
    weight text,         -- a row's weight; NULL if all are 1
    x text[],            -- an expression for each feature
    shape text,          -- how the features travel: as columns, an array or a vector
    vector_schema text,  -- where pgvector is, if the features come from a vector
    is_lateral boolean,
    size float8,         -- about how many rows there are, where that is known
    unrolled boolean     -- distances are written out term by term
);

-- A row of a sample, standing for rows of total weight w.
CREATE TYPE pgfcm._row AS (i int, w float8, x float8[]);

-- The rows that a fit works on.
CREATE TYPE pgfcm._data AS (
    source pgfcm._source,
    sample pgfcm._row[],  -- engine units, distinct, sorted by value
    whole boolean,        -- the sample holds every row
    divisible boolean,    -- a hash picks fair samples: no value or key is repeated heavily
    rows bigint,          -- usable ones
    all_rows bigint,
    weight float8,
    seed int,
    vector_schema text,
    far float8            -- a squared distance that the sample makes very unlikely
);

-- What a pass over the table also looks out for; NULL where it need not.
CREATE TYPE pgfcm._watch AS (
    far float8,        -- rows beyond this squared distance
    separation float8  -- the sensitivity, given this least distance between two centroids
);

-- One cluster's row of a pass's answer. The sums are taken about a pivot.
CREATE TYPE pgfcm._sums AS (
    j int, weight float8, linear float8[], quadratic float8[],
    size float8, rows float8, objective float8, sensitivity float8, closest float8, far float8
);

-- What a pass over the rows has found.
CREATE TYPE pgfcm._pass AS (
    moments pgfcm._moments[],
    sizes float8[],      -- the weight of the rows that each cluster wins; only in a report
    rows bigint,
    objective float8,
    sensitivity float8,  -- these two are for pgfcm._change_bound
    closest float8,      -- the least squared distance of any row
    far float8           -- the squared distances of the far rows, summed
);

-- What sets one algorithm apart, besides its parameter update.
CREATE TYPE pgfcm._algorithm AS (
    ellipsoidal boolean,
    rule text,       -- costs become memberships by: nearest, ratio or softmax
    kernel text,     -- a cost is: distance (a squared one), gaussian or student (a log-density)
    default_m float8,  -- NULL if it takes no m; a row's weight in a cluster is u^m, or else u
    damping text,    -- SQL for a factor of that weight, with %1$s for the squared distance
    stop text,       -- on the change of: membership, relative (objective) or mean (objective)
    streaming boolean  -- a fit ends with one online pass
);

CREATE TYPE pgfcm._ellipsoid AS (j int, centroid float8[], covariance float8[], whitener float8[],
                                 log_det float8, share float8);

-- How an iteration's residual and its result differed from those of the one before, and the dot products of
-- the first with itself and with its like in the older secants.
CREATE TYPE pgfcm._secant AS (residual float8[], result float8[], products float8[]);

-- When the iterations on a level end: on the table by the algorithm's stop rule, on a sample by the tolerance.
CREATE TYPE pgfcm._goal AS (
    by_membership boolean,  -- the stop rule is on memberships, not on the objective
    eps float8,
    max_iter int,
    tolerance float8,       -- for the movement; NULL on the table
    damping float8          -- the share of extra weight in the level's corrected statistics
);

-- One iteration's figures, and what the solver has learnt about its level so far.
CREATE TYPE pgfcm._stride AS (
    objective float8,
    movement float8,
    delta float8,
    settled boolean,
    delta_per_movement float8,
    small_gains int,  -- iterations that gained less than eps
    helper float8,
    damping float8,
    failures int
);
