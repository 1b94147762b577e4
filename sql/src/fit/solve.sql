-- From a prepared model to its clusters. Everything here is STABLE, so it reads the source under one snapshot.

-- Fits the model's algorithm on the table from seeds, a K-means model, and returns the report of the outcome too.
CREATE OR REPLACE FUNCTION pgfcm._solve_from(
    INOUT model pgfcm._model, seeds pgfcm._model, data pgfcm._data, options pgfcm._options, OUT pass pgfcm._pass)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rules CONSTANT pgfcm._algorithm := pgfcm._rules(model);
    level CONSTANT float8 := CASE WHEN rules.streaming THEN 0 ELSE 1 END;
    solved record;
BEGIN
    IF rules.ellipsoidal THEN
        model := pgfcm._start_ellipsoids(model, seeds, data, options.init = 'auto' AND options.centroids IS NULL);
    ELSE
        model := pgfcm._at_clusters_of(model, seeds);
        model.objective := seeds.objective;
    END IF;

    IF options.method = 'exact' OR rules.streaming OR rules.stop <> 'membership' AND pgfcm._helper(data, 1) IS NULL THEN
        solved := pgfcm._iterate(model, data, level, options.eps, options.max_iter);
    ELSE
        solved := pgfcm._converge(model, data, level, options.eps, options.max_iter);
    END IF;
    model := solved.model;
    pass := solved.pass;
    IF rules.streaming THEN
        model := pgfcm._learn_shuffled(model, data);
        pass := pgfcm._run_pass(model, data, 1, true);
    END IF;
END
$$;

-- Whether two round clusters have ended closer than a tenth of their distance in seeds, a K-means solution.
CREATE OR REPLACE FUNCTION pgfcm._have_merged(model pgfcm._model, seeds pgfcm._model, data pgfcm._data) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    now CONSTANT float8[] := pgfcm._distance_table(model, model.clusters, data.vector_schema);
    before CONSTANT float8[] := pgfcm._distance_table(seeds, seeds.clusters, data.vector_schema);
BEGIN
    RETURN EXISTS (SELECT FROM unnest(now, before) AS pair (q, seeded) WHERE q < 0.01 * seeded);
END
$$;

-- Halves m - 1 until fuzzy c-means keeps the sample's clusters apart.
CREATE OR REPLACE FUNCTION pgfcm._workable_m(model pgfcm._model, seeds pgfcm._model, data pgfcm._data) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
BEGIN
    model := pgfcm._at_clusters_of(model, seeds);
    LOOP
        model.m := round((1 + (model.m - 1) / 2)::numeric, 6);
        EXIT WHEN model.m < 1.0001
               OR NOT pgfcm._have_merged((pgfcm._converge(model, data, 0, 1e-4, 300, 1e-5)).model, seeds, data);
    END LOOP;
    RETURN model.m;
END
$$;

-- The fitted model, with the weight of the rows that each cluster wins.
CREATE OR REPLACE FUNCTION pgfcm._solve(
    INOUT model pgfcm._model, data pgfcm._data, options pgfcm._options, OUT sizes float8[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    automatic CONSTANT boolean := options.init = 'auto' AND options.centroids IS NULL;
    seeds pgfcm._model := pgfcm._seed(model, data, options.init, options.centroids);
    horizon record;
    look_far boolean := false;
    solved record;
    error float8;
    better_m float8;
BEGIN
    IF automatic AND NOT data.whole AND model.k > 1 THEN
        -- Where it can, the first full pass watches for far rows, which spares a scan when there are none.
        horizon := pgfcm._horizon(seeds, data);
        data.far := CASE WHEN model.covariance IS NULL THEN horizon.far
                         ELSE 30 + 4 * cardinality(model.features) END;  -- beyond any Gaussian row
        look_far := cardinality(horizon.solid) < model.k OR options.method = 'exact' OR pgfcm._helper(data, 1) IS NULL
                    OR model.covariance IS NOT NULL AND (horizon.is_crossed OR (pgfcm._rules(model)).streaming);
    END IF;
    IF automatic AND cardinality(model.features) > 50 AND pgfcm._helper(data, 1) > 0
       AND cardinality(data.sample) < 100 * model.k
    THEN
        seeds := pgfcm._revive(seeds, data, pgfcm._helper(data, 1));
    END IF;

    LOOP
        IF look_far THEN
            data := pgfcm._with_far_rows(seeds, data, horizon.far, horizon.solid);
            data.far := NULL;
            error := seeds.objective;
            seeds := pgfcm._polish(seeds, data);
            IF model.k <= 50 OR seeds.objective > 1.01 * error THEN
                seeds := pgfcm._swap(seeds, data);
            END IF;
        END IF;
        solved := pgfcm._solve_from(model, seeds, data, options);
        look_far := (solved.model).converged IS NULL;
        CONTINUE WHEN look_far;
        data.far := NULL;

        EXIT WHEN model.rule <> 'ratio' OR model.covariance IS NOT NULL OR model.m < 1.0001
               OR NOT pgfcm._have_merged(solved.model, seeds, data);
        IF NOT automatic THEN
            -- A poor start is no yardstick.
            seeds := pgfcm._polish(seeds, data);
            EXIT WHEN NOT pgfcm._have_merged(solved.model, seeds, data);
        END IF;
        better_m := pgfcm._workable_m(model, seeds, data);
        IF options.m IS NOT NULL THEN
            RAISE WARNING 'centroids have merged with m = %', model.m
                USING DETAIL = 'On wide or weakly separated data, a large m draws the centroids together.',
                      HINT = format('m = %s keeps them apart. Leave m out to have it chosen.', better_m);
            EXIT;
        END IF;
        model.m := better_m;
    END LOOP;

    model := pgfcm._adopt(solved.model, solved.pass);
    model.n := (solved.pass).rows;
    IF model.metric = 'cosine' AND data.whole THEN
        -- Only scaling shows which rows have no direction.
        model.n := pgfcm._select(NULL::bigint, data.source, format(
            'SELECT count(*) FROM %s', pgfcm._from(pgfcm._scale(pgfcm._read(model, data.source), model))));
    END IF;
    sizes := (solved.pass).sizes;
    IF NOT model.converged THEN
        RAISE WARNING 'no convergence within max_iter = % iterations', options.max_iter
            USING HINT = 'Raise max_iter or eps, or try fewer clusters.';
    END IF;
END
$$;
