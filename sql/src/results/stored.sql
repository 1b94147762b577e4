-- Between a model, which is a row of the catalog, and what the engine works with.

CREATE OR REPLACE FUNCTION pgfcm._space_of(model pgfcm._model) RETURNS pgfcm._space
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    space pgfcm._space;
BEGIN
    space.features := model.features;
    space.transforms := model.transforms;
    space.unit := model.unit;
    space.metric := model.metric;
    space.missing := model.missing;
    space.weight_column := model.weight_column;
    RETURN space;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._clustering_of(model pgfcm._model) RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    clustering pgfcm._clustering :=
        pgfcm._new_clustering(pgfcm._space_of(model), model.algorithm, model.covariance, model.m);
BEGIN
    clustering.clusters := model.clusters;
    clustering.moments := model.moments;
    clustering.spread := pgfcm._spread_of(model.moments);
    RETURN clustering;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._tolerance(method text, eps float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE method WHEN 'exact' THEN 0 ELSE least(eps, pgfcm._constant('default_tolerance')) END;

-- A source's rows as a model sees them, with their weights or without. Their number is only an estimate.
CREATE OR REPLACE FUNCTION pgfcm._data_of(model pgfcm._model, source pgfcm._source, is_weighted boolean = true)
RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    space pgfcm._space := pgfcm._space_of(model);
    estimate CONSTANT float8 := (SELECT nullif(reltuples, -1) FROM pg_class WHERE oid = source.relation);
    data pgfcm._data;
BEGIN
    space.weight_column := CASE WHEN is_weighted THEN model.weight_column END;
    data := pgfcm._table_data(source, space, coalesce((model.options ->> 'seed')::int, 0),
                              pgfcm._tolerance(model.options ->> 'method', (model.options ->> 'eps')::float8));
    data.rows := greatest(CASE WHEN estimate IS NULL OR pgfcm._has_source(model, source.relation) THEN model.n END,
                          estimate, 1);
    RETURN data;
END
$$;

-- The model with more iterations, which are numbered on from those that it has. It keeps the most recent ones.
CREATE OR REPLACE FUNCTION pgfcm._with_iterations(model pgfcm._model, more pgfcm._iteration[]) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    history CONSTANT pgfcm._iteration[] := model.history || ARRAY(
        SELECT ROW(model.iterations + ordinality, n, delta, objective, seconds)::pgfcm._iteration
        FROM unnest(more) WITH ORDINALITY);
BEGIN
    model.history := history[cardinality(history) - pgfcm._constant('history_length')::int + 1:];
    model.iterations := model.iterations + coalesce(cardinality(more), 0);
    RETURN model;
END
$$;
