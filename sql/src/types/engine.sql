-- What the algorithms, the backend and the solver hand to each other.

-- What sets one algorithm apart, besides its update.
CREATE TYPE pgfcm._algorithm AS (
    ellipsoidal boolean,
    rule text,          -- costs become memberships by: nearest, ratio or softmax
    kernel text,        -- a cost is: distance (a squared one), gaussian or student (a log-density)
    default_m float8,   -- NULL if it takes no m; a row's weight in a cluster is u^m, or else u
    robust_q float8,    -- a row at a larger squared distance q weighs only robust_q / q times as much
    stop text,          -- on the change of: membership, relative (objective) or mean (objective)
    streaming boolean   -- a fit ends with one online pass
);

-- k clusters under an algorithm, in engine units: all that it takes to score a point and to update them.
CREATE TYPE pgfcm._clustering AS (
    algorithm text,
    rule text,
    kernel text,
    robust_q float8,
    stop text,
    m float8,
    covariance text,            -- full, diagonal, or NULL for round clusters
    metric text,
    unit float8,
    variances float8[],         -- of the features; a covariance's floor is a share of these
    clusters pgfcm._cluster[],
    moments pgfcm._moments[],   -- what the clusters were computed from
    -- What the last pass has seen, if anything. It decides only how the arithmetic is done.
    vector_schema text,         -- pgvector's, if the pass was in float4, so that the update may be too
    spread float8,              -- the mean squared distance from a row to a round cluster
    crisp_share float8,         -- the share of the rows that belong to one cluster alone
    remainder float8            -- the most that a sampled correction has added to a step, as a share of that step
);

-- Cluster j's shape and its share of the weight, from which an algorithm's update makes a pgfcm._cluster.
CREATE TYPE pgfcm._ellipsoid AS (
    j int, centroid float8[], covariance float8[], whitener float8[], log_det float8, share float8
);

-- How a query does its arithmetic. pgfcm._plan explains each choice.
CREATE TYPE pgfcm._plan AS (
    backend text,
    layout text,
    distances text,
    search text,
    sums text,
    in_blocks boolean,
    is_centered boolean,
    negligible float8,
    is_prepared boolean,
    is_lateral boolean,
    vector_schema text,
    guess_tree text,
    guess_radii float8[],
    widest_variances float8[]
);

-- What a prepared query takes anew for each run.
CREATE TYPE pgfcm._parameters AS (
    clusters pgfcm._cluster[],
    expansions pgfcm._point[],  -- the coefficients of each cluster's expanded square
    numbers float8[],
    batch pgfcm._point[]
);

-- What a pass collects besides each cluster's weight and mean. NULL is nothing.
CREATE TYPE pgfcm._extras AS (
    scatter text,       -- diagonal or full
    far_q float8,       -- the error of the rows beyond this squared distance
    separation float8,  -- the sensitivity, given this least distance between two centroids
    sizes boolean       -- each cluster's; otherwise the first may have them all
);

-- One cluster's row of a pass's query, or a part of it.
CREATE TYPE pgfcm._sums AS (
    j int, weight float8, linear float8[], quadratic float8[], size float8, rows float8,
    objective float8, crisp_rows float8, far_error float8, sensitivity float8, closest float8
);

-- What a pass over the rows has found.
CREATE TYPE pgfcm._pass AS (
    moments pgfcm._moments[],
    sizes float8[],      -- the weight of the rows that each cluster wins
    counts bigint[],     -- and their number
    rows bigint,
    objective float8,
    crisp_share float8,
    far_error float8,
    sensitivity float8,  -- these two are for pgfcm._change_bound
    closest float8,
    vector_schema text,  -- pgvector's, if the pass was in float4
    prices float8[]      -- what each cluster must add to a row's cost to keep within min_size and max_size
);

-- What the batch loop is to do.
CREATE TYPE pgfcm._goal AS (
    method text,  -- exact: the textbook's iterations; plain: the same, ended by a forecast; auto: accelerated too
    stop text,    -- an algorithm's stop rule or, on a sample, 'step': until a step is shorter than eps
    eps float8,
    max_iter int,
    shortest float8,  -- on a sample: the shortest step that is of any use to the algorithm's own rule
    far_q float8,     -- the first pass gives up if rows beyond this squared distance might deserve a cluster
    known_far_error float8,  -- besides this much of their error, which the starts have allowed for
    merged_q float8,  -- it gives up if two centroids come within this squared distance
    may_predict boolean,     -- it may end one corrected step after its last pass
    to_beat float8,   -- K-means gives up if it will not get its objective below this
    min_size float8,  -- bounds on each cluster's weight, both or neither, which prices keep
    max_size float8
);

-- Rows in bundles, for finding the clusters' prices.
CREATE TYPE pgfcm._bundles AS (
    weights float8[],
    means pgfcm._cluster[],
    clusters int[],    -- each bundle's
    sizes float8[],    -- each cluster's weight
    objective float8,
    weight float8,
    margin float8,     -- the least of any row
    gap float8         -- a margin that is safe from rounding
);

-- What a coarse sample adds to its own sums, to stand in for a larger data set.
CREATE TYPE pgfcm._correction AS (
    target pgfcm._moments[],  -- the larger set's moments at some clusters
    anchor pgfcm._moments[],  -- the sample's at the same clusters
    damping float8            -- the share of extra weight that the target has at those clusters
);

-- One iteration's figures.
CREATE TYPE pgfcm._step AS (
    objective float8,
    length float8,            -- of the plain step: see pgfcm._step_length
    delta float8,             -- what the stop rule compares with eps
    next_delta float8,        -- a guess at the next one
    converged boolean,
    delta_per_length float8,  -- as last measured
    small_gains int           -- how many iterations so far have gained at most eps
);

-- How an iteration's residual differed from that of the one before, and that one's result. Then the dot products of the
-- difference: with itself and its like in the older secants, and along the latest residual.
CREATE TYPE pgfcm._secant AS (residual float8[], result float8[], products float8[], along float8);

-- Where the accelerated steps have led, and what they have learnt on the way.
CREATE TYPE pgfcm._acceleration AS (
    next pgfcm._clustering,
    plain pgfcm._clustering,  -- where the plain step would have led, if that is somewhere else
    is_final boolean,         -- next is near enough to the solution
    coarse_rows float8,       -- the size of the coarse sample; NULL for none
    anchor pgfcm._moments[],  -- its moments at the loop's first clusters, if they are known
    damping float8,
    failures int,
    secants pgfcm._secant[]
);

-- How the batch loop has ended.
CREATE TYPE pgfcm._solution AS (
    outcome text,                 -- converged, predicted (to converge at next), max_iter, far_rows, merged or beaten
    clustering pgfcm._clustering,
    pass pgfcm._pass,             -- at that clustering
    next pgfcm._clustering,       -- one step further
    step pgfcm._step,
    history pgfcm._iteration[]
);

-- How a number of segments divides a continuum.
CREATE TYPE pgfcm._split AS (k int, smallest float8, largest float8, steadiness float8, useful boolean);
