-- The engine's tunable numbers, each with its reason. The planner replaces a call by its value.
CREATE OR REPLACE FUNCTION pgfcm._constant(name text) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE name
    -- Precision
    WHEN 'float4_error' THEN 6e-8::float8  -- half a unit in float4's last place
    WHEN 'default_tolerance' THEN 1e-4     -- the default eps; a larger eps does not make results less exact
    WHEN 'start_tolerance' THEN 1e-2       -- a start only has to be near
    WHEN 'pointing_error' THEN 1 / 3.0     -- of a step's length: with such an error it still leads the right way
    WHEN 'max_cancellation' THEN 1e5       -- expanded squares in float8 then keep eleven digits
    WHEN 'covariance_floor' THEN 1e-6      -- of a feature's variance, as scikit-learn's reg_covar is on z-scores
    WHEN 'wild_deviation' THEN 10          -- times the 10% to 90% range: only placeholders inflate a deviation so
    WHEN 'clipped_share' THEN 0.005        -- of a column's rows at each end differ too much from sample to sample
    WHEN 'stray_ranges' THEN 1.5           -- a stray lies this many times the other rows' range beyond that range

    -- Planning. A term is one feature, or one entry of a covariance, for one cluster.
    WHEN 'max_columns' THEN 800            -- half of the 1,664 columns that a layer can hold
    WHEN 'max_terms' THEN 80000            -- more take longer to plan than a loop takes to run
    WHEN 'max_prepared_terms' THEN 6000    -- parameters take quadratic time to plan
    WHEN 'planning_rows' THEN 400          -- planning a term takes as long as running it on this many rows
    WHEN 'small_work' THEN 5e5             -- rows times terms: under 10 ms, which is not worth a digit
    WHEN 'block_rows' THEN 2000            -- a block's columns stay in the processor's cache
    WHEN 'held_rows' THEN 15000            -- a query may hold this many: a vector has room for 16,000 numbers
    WHEN 'held_numbers' THEN 2.4e7         -- if they fill no more than 100 MB
    WHEN 'max_prepared' THEN 4             -- queries that stay prepared; each holds a copy of its points

    -- Solving
    WHEN 'sample_rows' THEN 2000           -- enough for starts, and a pass over them takes milliseconds
    WHEN 'coarse_factor' THEN 65           -- times sqrt(n) rows took the least time; memberships need a few more
    WHEN 'coarse_share' THEN 0.125         -- a larger share of the rows saves too little
    WHEN 'rows_per_border' THEN 150        -- a coarse sample with fewer rows a cluster misplaces crisp borders
    WHEN 'rows_per_entry' THEN 5           -- and with fewer rows an entry, a covariance
    WHEN 'least_crossings' THEN 50         -- rows times a step's length: fewer cross crisp borders only by chance
    WHEN 'plateau_ratio' THEN 0.6          -- gains that shrink more slowly than this add up
    WHEN 'plateau_iterations' THEN 10      -- so the fit goes on for this many of them
    WHEN 'near_the_end' THEN 30            -- times eps: a pass with such a delta may well be the last
    WHEN 'predictable_gain' THEN 300       -- times eps: after a step that gains more, only a pass can tell the rest
    WHEN 'small_remainder' THEN 0.05       -- a correction that adds less to a step is not worth its passes
    WHEN 'merged_share' THEN 0.01          -- of their first squared distance: two centroids so near have merged
    WHEN 'history_length' THEN 1000
    WHEN 'progress_seconds' THEN 2

    -- Learning online
    WHEN 'wild_spreads' THEN 50            -- a row this many standard deviations out would drag a centroid away
    WHEN 'wild_run' THEN 100               -- but this many such rows in a row are no accident
END;
