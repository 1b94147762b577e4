-- The arguments of pgfcm.fit, which a model stores as JSON. A new one goes here and there, in the same order.
CREATE TYPE pgfcm._options AS (
    k int, algorithm text, columns text[], exclude text[], key text[], name text, schema name,
    m float8, eps float8, max_iter int, scale text, missing text, weight text, metric text,
    covariance text, init text, centroids float8[], seed int, method text, store text,
    log text[],
    asinh text[],  -- not an argument: like log, the columns that a refit gives this transform
    k_min int, k_max int, min_size float8, max_size float8
);
