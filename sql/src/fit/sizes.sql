-- K-means with min_size and max_size, and why they cannot always be met.

CREATE OR REPLACE FUNCTION pgfcm._check_sizes(options pgfcm._options) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF num_nonnulls(options.min_size, options.max_size) > 0 THEN
        PERFORM pgfcm._require(options.algorithm = 'kmeans',
                               format('algorithm %s takes no min_size or max_size', options.algorithm),
                               'Use algorithm => ''kmeans''.');
        PERFORM pgfcm._require(
            0 <= coalesce(options.min_size, 0) AND coalesce(options.min_size, 0) <= coalesce(options.max_size, 1e300)
                AND coalesce(options.max_size, 0) < 'Infinity',
            format('sizes cannot be from %s to %s', coalesce(options.min_size, 0),
                   coalesce(options.max_size, 'Infinity')),
            'Use finite numbers with 0 <= min_size <= max_size, or leave one out.');
        PERFORM pgfcm._require_within('clusters of bounded size', options.k, 250,
                                      'Cluster in two stages: first coarsely, then each cluster.');
    END IF;
END
$$;

-- '12 rows' or 'a weight of 12'
CREATE OR REPLACE FUNCTION pgfcm._size_in_words(size float8, data pgfcm._data) RETURNS text
LANGUAGE sql STABLE
RETURN format(CASE WHEN ((data).space).weight_column IS NULL THEN '%s rows' ELSE 'a weight of %s' END, size::numeric);

CREATE OR REPLACE FUNCTION pgfcm._check_total(data pgfcm._data, k int, goal pgfcm._goal) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    total CONSTANT float8 := data.weight;
    mean CONSTANT numeric := total::numeric / k;
    -- The hints round to a bound that is accepted: to whole rows, or to six digits of a weight.
    step CONSTANT numeric := CASE WHEN (data.space).weight_column IS NULL THEN 1
                                  ELSE ('1e' || floor(log(mean)) - 5)::numeric END;
BEGIN
    PERFORM pgfcm._require(
        k * goal.min_size <= total,
        format('min_size is too large: %s clusters need %s, and the source has %s', k,
               pgfcm._size_in_words(k * goal.min_size, data), pgfcm._size_in_words(total, data)),
        format('Use min_size <= %s, or fewer clusters.', trim_scale(floor(mean / step) * step)));
    PERFORM pgfcm._require(
        k * goal.max_size >= total,
        format('max_size is too small: %s clusters hold %s, and the source has %s', k,
               pgfcm._size_in_words(k * goal.max_size, data), pgfcm._size_in_words(total, data)),
        format('Use max_size >= %s, or more clusters.', trim_scale(ceil(mean / step) * step)));
END
$$;

-- Refuses rows at one point that alone break the bounds or, once the search has failed, blames the heaviest such rows.
CREATE OR REPLACE FUNCTION pgfcm._check_lumps(
    clustering pgfcm._clustering, data pgfcm._data, goal pgfcm._goal, has_failed boolean)
RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    lump CONSTANT pgfcm._point := (pgfcm._ask_scores(NULL::pgfcm._point[], data, clustering, '{w,x}',
        'SELECT ARRAY[ROW(0, w, x)::pgfcm._point]
         FROM (SELECT sum(w) AS w, x FROM scores GROUP BY x ORDER BY 1 DESC, 2 LIMIT 1) AS heaviest'))[1];
    space CONSTANT pgfcm._space := data.space;
    place CONSTANT float8[] := pgfcm._to_source(space.features, space.transforms, space.metric, lump.x);
    culprit CONSTANT text := format(
        'the point (%s) has %s, which cannot be split',
        pgfcm._some(ARRAY(SELECT round(value::numeric, 6)::float8::text FROM unnest(place) AS value)),
        pgfcm._size_in_words(lump.w, data));
    hint CONSTANT text := 'Equal rows share a cluster, and a row is in one cluster with all its weight. '
                          'Widen the bounds, or add a column that tells equal rows apart.';
BEGIN
    PERFORM pgfcm._require(lump.w <= goal.max_size, 'max_size is too small: ' || culprit, hint);
    PERFORM pgfcm._require(data.weight - lump.w >= (pgfcm._k(clustering) - 1) * goal.min_size,
                           format('min_size is too large: %s, and too little is left', culprit), hint);
    PERFORM pgfcm._require(
        NOT has_failed,
        format('found no clusters with sizes from %s to %s: %s', goal.min_size,
               least(goal.max_size, data.weight), culprit),
        hint);
END
$$;

-- Free centroids gather where the rows are spread out, and bounded ones where they are many, which may be across a gap
-- that iterations do not cross. So while it pays, the cluster with the lowest price gives its centroid to the dearest.
CREATE OR REPLACE FUNCTION pgfcm._swap_by_price(best pgfcm._solution, sample pgfcm._data, goal pgfcm._goal)
RETURNS pgfcm._solution
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(best.clustering);
    prices float8[];
    by_price int[];
    seeds pgfcm._clustering;
    trial pgfcm._solution;
BEGIN
    FOR attempt IN 1..k LOOP
        prices := (best.pass).prices;
        by_price := ARRAY(SELECT j FROM generate_series(1, k) AS j ORDER BY prices[j], j);
        goal.to_beat := (best.pass).objective;
        EXIT WHEN prices[by_price[k]] - prices[by_price[1]] <= goal.to_beat / sample.weight;
        seeds := pgfcm._kmeans_at(best.next, (best.next).clusters);
        seeds := pgfcm._relocate(seeds, sample.points, by_price[:1], by_price[k:],
                                 pgfcm._swap_figures(seeds, sample, attempt));
        trial := pgfcm._iterate(seeds, sample, goal);
        EXIT WHEN (trial.pass).objective >= goal.to_beat * (1 - goal.eps);
        best := trial;
    END LOOP;
    RETURN best;
END
$$;

-- The solution from which prices are settled. The centroids make most of their way on the sample.
CREATE OR REPLACE FUNCTION pgfcm._solve_bounded(
    free pgfcm._solution, data pgfcm._data, sample pgfcm._data, goal pgfcm._goal, may_swap boolean)
RETURNS pgfcm._solution
LANGUAGE plpgsql STABLE AS $$
DECLARE
    sample_eps CONSTANT float8 := 2e-3;  -- smaller gains are the sample's noise
    start pgfcm._clustering := free.clustering;
    rough_goal pgfcm._goal := goal;
    rough pgfcm._solution;
    solution pgfcm._solution;
BEGIN
    IF goal.method = 'auto' THEN
        rough_goal.eps := greatest(goal.eps, sample_eps);
        rough := pgfcm._iterate(start, sample, rough_goal);
        IF may_swap THEN
            rough := pgfcm._swap_by_price(rough, sample, rough_goal);
        END IF;
        start := rough.next;
    END IF;
    solution := pgfcm._iterate(start, data, goal);
    solution.history := free.history || rough.history || solution.history;
    solution.clustering := pgfcm._at_prices(solution.clustering, (solution.pass).prices);
    RETURN solution;
END
$$;

-- From K-means' free solution to one within the options' bounds, if they have any. Strays shape no centroid, but they
-- count in the sizes.
CREATE OR REPLACE FUNCTION pgfcm._within_sizes(
    solution pgfcm._solution, data pgfcm._data, sample pgfcm._data, options pgfcm._options)
RETURNS pgfcm._solution
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(solution.clustering);
    sizes float8[] := (solution.pass).sizes;
    whole pgfcm._data := data;
    goal pgfcm._goal := pgfcm._goal_of(options.method, 'relative', options.eps, options.max_iter);
    settled pgfcm._clustering;
BEGIN
    IF num_nonnulls(options.min_size, options.max_size) = 0 THEN
        RETURN solution;
    ELSIF (data.space).fences <> '{}' THEN
        whole := pgfcm._fraction_of(data, 1);
        whole.space.fences := NULL;
        SELECT pass.sizes, pass.rows INTO sizes, whole.rows FROM pgfcm._sums(whole, solution.clustering) AS pass;
    END IF;
    whole.weight := (SELECT sum(size) FROM unnest(sizes) AS size);
    goal.min_size := coalesce(options.min_size, 0);
    goal.max_size := least(options.max_size, 2 * whole.weight);
    IF (data.space).weight_column IS NULL THEN
        goal.min_size := ceil(goal.min_size);
        goal.max_size := floor(goal.max_size);
    END IF;
    PERFORM pgfcm._check_total(whole, k, goal);
    IF k = 1 THEN
        RETURN solution;
    END IF;

    solution.clustering := pgfcm._at_prices(solution.clustering, pgfcm._prices(solution.clustering));
    IF goal.min_size > ANY (sizes) OR goal.max_size < ANY (sizes) THEN
        IF NOT sample.is_divisible THEN
            PERFORM pgfcm._check_lumps(solution.clustering, whole, goal, has_failed => false);
        END IF;
        solution := pgfcm._solve_bounded(solution, data, sample, pgfcm._aim_inside(goal, whole, k),
                                         pgfcm._starts_freely(options));
    END IF;
    settled := pgfcm._settle_prices(solution.clustering, whole, goal);
    IF settled.clusters IS NULL THEN
        PERFORM pgfcm._check_lumps(solution.clustering, whole, goal, has_failed => true);
    END IF;
    solution.clustering := settled;
    solution.pass := NULL;
    RETURN pgfcm._with_full_pass(solution, data);
END
$$;
