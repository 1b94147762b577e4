-- All of a fit that only reads. Being STABLE, it sees one state of the source from start to end.

-- Solves under a clustering's own algorithm, from seeds.
CREATE OR REPLACE FUNCTION pgfcm._solve_from(
    clustering pgfcm._clustering, seeds pgfcm._clustering, data pgfcm._data, sample pgfcm._data, options pgfcm._options,
    goal pgfcm._goal, OUT solution pgfcm._solution, OUT better_m float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    start CONSTANT pgfcm._clustering := pgfcm._start(clustering, seeds, data, sample, pgfcm._starts_freely(options));
    solved record;
BEGIN
    IF (pgfcm._rules(clustering.algorithm)).streaming THEN
        goal.method := 'exact';
        solution := pgfcm._learn_shuffled(pgfcm._iterate(start, sample, goal), data, sample);
        RETURN;
    ELSIF clustering.rule = 'nearest' AND pgfcm._is_in_memory(data) THEN
        goal.method := 'exact';  -- on so few rows, plain steps soon end at their rows' exact means
    END IF;
    solved := pgfcm._solve_apart(start, seeds, data, goal, sample, options.m IS NOT NULL);
    solution := solved.solution;
    better_m := solved.better_m;
END
$$;

-- The solution at its final clusters, with a pass that has their sizes and variances. Where the loop ended one step
-- after its last pass (the outcome 'predicted'), that pass stands in if it has them.
CREATE OR REPLACE FUNCTION pgfcm._with_full_pass(solution pgfcm._solution, data pgfcm._data) RETURNS pgfcm._solution
LANGUAGE plpgsql STABLE AS $$
DECLARE
    extras pgfcm._extras;
BEGIN
    IF solution.outcome = 'predicted' THEN
        solution.outcome := 'converged';
        solution.clustering := solution.next;
        solution.pass.objective := NULL;  -- the result table will tell
    END IF;
    IF (solution.pass).moments[1].scatter IS NULL THEN
        extras.scatter := 'diagonal';
        solution.pass := pgfcm._sums(data, solution.clustering, extras);
    END IF;
    RETURN solution;
END
$$;

-- Soft clusters can end where another outweighs them at every row. Each such cluster starts again from a badly fitted
-- row, and the fit goes on.
CREATE OR REPLACE FUNCTION pgfcm._without_empty_clusters(
    solution pgfcm._solution, data pgfcm._data, sample pgfcm._data, options pgfcm._options)
RETURNS pgfcm._solution
LANGUAGE plpgsql STABLE AS $$
DECLARE
    clustering CONSTANT pgfcm._clustering := solution.clustering;
    goal CONSTANT pgfcm._goal := pgfcm._goal_of(options.method, clustering.stop, options.eps, options.max_iter);
    empty CONSTANT int[] := array_positions((solution.pass).sizes, 0);
    moments pgfcm._moments[] := (solution.pass).moments;
    worst pgfcm._point[];
    retry pgfcm._solution;
BEGIN
    IF empty = '{}' THEN
        RETURN solution;
    END IF;
    worst := pgfcm._worst_points(data, clustering, cardinality(empty));
    FOR i IN 1..coalesce(cardinality(worst), 0) LOOP
        moments[empty[i]] := ROW(data.weight / data.rows, worst[i].x,
                                 pgfcm._times(0, moments[1].scatter))::pgfcm._moments;
    END LOOP;
    retry := pgfcm._iterate(pgfcm._update(clustering, moments), data, goal, sample);
    retry := pgfcm._with_full_pass(retry, data);
    retry.history := solution.history || retry.history;
    RETURN CASE WHEN cardinality(array_positions((retry.pass).sizes, 0)) < cardinality(empty) THEN retry
                ELSE solution END;
END
$$;

-- Seeds, solves and, where the sample has missed far rows that might deserve a cluster, does so again with those.
CREATE OR REPLACE FUNCTION pgfcm._find_clusters(
    clustering pgfcm._clustering, data pgfcm._data, sample pgfcm._data, options pgfcm._options)
RETURNS pgfcm._solution
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_round CONSTANT boolean := pgfcm._is_round(clustering);
    seeds pgfcm._clustering := pgfcm._seed(clustering, options.k, sample, options.init, options.centroids);
    goal pgfcm._goal := pgfcm._goal_of(options.method, clustering.stop, options.eps, options.max_iter);
    hopeful pgfcm._goal := goal;  -- for a table that is like its sample
    coarse_rows CONSTANT float8 := pgfcm._coarse_rows(seeds, data, sample, pgfcm._coarse_goal(goal, 0, 1));
    far record;
    border record;
    looks_far boolean := false;
    solved record;
    solution pgfcm._solution;
BEGIN
    IF pgfcm._starts_freely(options) AND sample.is_sample AND options.k > 1 THEN
        border := pgfcm._far_border(seeds, sample);
        looks_far := pgfcm._rare_seeds(seeds, sample) <> '{}'
                     OR coarse_rows IS NULL
                     OR pgfcm._is_holdable(data, clustering.rule)
                     OR NOT is_round AND (border.far_error > 0 OR (pgfcm._rules(clustering.algorithm)).streaming);
        -- Otherwise the first pass over each size of data looks out for far rows. That spares a scan if none exist.
        -- An ellipsoid's border is a squared Mahalanobis distance that hardly any row of a Gaussian reaches.
        hopeful.far_q := CASE WHEN is_round THEN border.far_q ELSE 30 + 4 * pgfcm._d(seeds) END;
        hopeful.known_far_error := 2 * border.far_error;
        hopeful.may_predict := pgfcm._results_give_objective(clustering, data.space, options.store)
                               AND num_nonnulls(options.min_size, options.max_size) = 0;
        -- A rule on memberships predicts only from two passes, which have shown what far rows do.
        goal.may_predict := hopeful.may_predict AND goal.stop = 'membership';
        IF pgfcm._is_mostly_noise(sample, seeds) AND coarse_rows > pgfcm._size(sample) THEN
            seeds := pgfcm._revive(seeds, pgfcm._coarse_sample(data, sample, coarse_rows), pgfcm._for_starts(sample));
        END IF;
    END IF;

    IF NOT looks_far THEN
        solved := pgfcm._solve_from(clustering, seeds, data, sample, options, hopeful);
        looks_far := (solved.solution).outcome = 'far_rows';
    END IF;
    IF looks_far THEN
        far := pgfcm._look_far(seeds, data, sample);
        sample := far.sample;
        solved := pgfcm._solve_from(clustering, far.seeds, data, sample, options, goal);
    END IF;

    solution := pgfcm._with_full_pass(solved.solution, data);
    IF solved.better_m IS NOT NULL THEN
        RAISE WARNING 'centroids have merged with m = %', options.m
            USING DETAIL = 'On wide or weakly separated data, a large m draws the centroids together.',
                  HINT = format('m = %s keeps them apart. Leave m out to have it chosen.', solved.better_m);
    ELSIF pgfcm._starts_freely(options) THEN
        solution := pgfcm._without_empty_clusters(solution, data, sample, options);
    END IF;
    IF solved.better_m IS NULL AND 0 = ANY ((solution.pass).sizes) THEN
        RAISE WARNING '% of the % clusters hold no row',
            cardinality(array_positions((solution.pass).sizes, 0)), options.k
            USING HINT = 'The data does not support that many under this algorithm. Try fewer, or kmeans.';
    END IF;
    IF solution.outcome <> 'converged' THEN
        RAISE WARNING 'no convergence within max_iter = % iterations', options.max_iter
            USING HINT = 'Raise max_iter or eps, or try fewer clusters.';
    END IF;
    RETURN solution;
END
$$;

-- The part of a catalog row that comes from a solution. An ellipsoid keeps the moments that it was computed from.
CREATE OR REPLACE FUNCTION pgfcm._model_of(solution pgfcm._solution, data pgfcm._data) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    clustering CONSTANT pgfcm._clustering := solution.clustering;
    pass CONSTANT pgfcm._pass := solution.pass;
    space CONSTANT pgfcm._space := data.space;
    model pgfcm._model;
BEGIN
    SELECT space.features, space.unit, space.metric, space.missing, space.weight_column, (data.source).key
    INTO model.features, model.unit, model.metric, model.missing, model.weight_column, model.key;
    SELECT clustering.algorithm, clustering.rule, clustering.kernel, clustering.covariance, pgfcm._k(clustering),
           clustering.m
    INTO model.algorithm, model.rule, model.kernel, model.covariance, model.k, model.m;
    model.transforms := space.transforms;
    model.clusters := clustering.clusters;
    model.moments := CASE
        WHEN NOT pgfcm._is_round(clustering) THEN clustering.moments
        ELSE ARRAY(SELECT ROW(weight, clustering.clusters[ordinality::int].centroid, scatter)::pgfcm._moments
                   FROM unnest(pass.moments) WITH ORDINALITY) END;
    model.n := CASE
        WHEN NOT pgfcm._is_in_memory(data) THEN pass.rows
        -- Points in memory hold equal rows once, and only scaling shows which rows have no point on a sphere.
        WHEN pgfcm._is_spherical(space.metric) THEN pgfcm._select(NULL::bigint, data.source, format(
            'SELECT count(*) FROM %s', pgfcm._from(pgfcm._scale(pgfcm._read(data), space, false, true))))
        ELSE data.rows END;
    model.weight := data.weight;
    model.sizes := ARRAY(SELECT round(size / data.weight * model.n) FROM unnest(pass.sizes) AS size);
    model.converged := solution.outcome = 'converged';
    model.objective := pass.objective;
    model.fitted_at := data.started;
    model.iterations := 0;
    RETURN pgfcm._with_iterations(model, solution.history);
END
$$;

-- The fitted and numbered model, and a few sentences about it. A refit's clusters are numbered as those of match.
CREATE OR REPLACE FUNCTION pgfcm._train(
    source pgfcm._source, options pgfcm._options, match pgfcm._model, OUT model pgfcm._model, OUT note text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    prepared record;
    data pgfcm._data;
    clustering pgfcm._clustering;
    solution pgfcm._solution;
BEGIN
    prepared := pgfcm._prepare(
        source, options, coalesce(options.k, pgfcm._k_for_trials(options.k_max)),
        pgfcm._tolerance(options.method, options.eps), (pgfcm._rules(options.algorithm)).ellipsoidal);
    data := prepared.data;
    clustering := pgfcm._new_clustering(data.space, options.algorithm, options.covariance, options.m);
    IF options.k IS NULL THEN
        SELECT * INTO options.k, note
        FROM pgfcm._chosen_k(clustering, prepared.sample, options.k_min, options.k_max, options.m IS NOT NULL);
    END IF;
    IF pgfcm._is_given(source) AND pgfcm._size(prepared.sample) < options.k THEN
        -- One small group must not fail a query over many.
        options.k := pgfcm._size(prepared.sample);
        options.centroids := NULL;
        IF options.k = 0 THEN
            RETURN;
        END IF;
    END IF;
    solution := pgfcm._find_clusters(clustering, data, prepared.sample, options);
    solution := pgfcm._within_sizes(solution, data, prepared.sample, options);
    PERFORM pgfcm._release_prepared();

    model := pgfcm._model_of(solution, data);
    model.baseline := CASE WHEN NOT pgfcm._is_given(source) THEN pgfcm._baseline_of(prepared.raw, data.space) END;
    note := concat_ws(' ', prepared.note,
                      'Skipped ' || nullif(data.rows - model.n, 0) || ' rows of zeros, which have no direction.', note);
    IF options.init <> 'first' AND options.centroids IS NULL THEN
        model := pgfcm._renumber(model, CASE WHEN match.k = model.k THEN pgfcm._order_as_before(model, match)
                                             ELSE pgfcm._order_by_size(model, (solution.pass).sizes) END);
    END IF;
EXCEPTION WHEN numeric_value_out_of_range THEN
    PERFORM pgfcm._refuse_magnitude(coalesce(pgfcm._qualified(source.relation), 'features'));
END
$$;
