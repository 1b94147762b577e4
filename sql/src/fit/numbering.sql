-- Giving the clusters their numbers.

-- Largest first. Equal ones go by their centroids, without the digits that depend on the order of the rows.
CREATE OR REPLACE FUNCTION pgfcm._order_by_size(model pgfcm._model, sizes float8[]) RETURNS int[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT j FROM generate_series(1, model.k) AS j
                 ORDER BY pgfcm._steady(sizes[j]) DESC,
                          ARRAY(SELECT round(c * 1e5) FROM unnest(model.clusters[j].centroid) AS c), j);
END
$$;

-- For each cluster of the earlier model, the new one that matches it.
CREATE OR REPLACE FUNCTION pgfcm._order_as_before(model pgfcm._model, earlier pgfcm._model) RETURNS int[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- The features may differ, as when a text column has gained a value.
    places CONSTANT int[] := ARRAY(
        SELECT old.ordinality FROM unnest(model.features) WITH ORDINALITY AS new
        LEFT JOIN unnest(earlier.features) WITH ORDINALITY AS old USING (column_name, name) ORDER BY new.ordinality);
    point float8[];
    before pgfcm._cluster[];
BEGIN
    model := pgfcm._with_algorithm(model, 'kmeans');
    FOR j IN 1..model.k LOOP
        point := pgfcm._to_source(earlier.features, earlier.metric, earlier.clusters[j].centroid);
        before[j] := pgfcm._round(coalesce(
            pgfcm._to_engine(model.features, model.metric, ARRAY(SELECT point[place] FROM unnest(places) AS place)),
            model.clusters[j].centroid));
    END LOOP;
    model.clusters := ARRAY(SELECT pgfcm._round(centroid) FROM unnest(model.clusters));
    RETURN pgfcm._match(pgfcm._distance_table(model, before));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._renumber(model pgfcm._model, old_numbers int[]) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT array_agg(model.clusters[j] ORDER BY place), array_agg(model.moments[j] ORDER BY place),
           array_agg(model.sizes[j] ORDER BY place)
    INTO model.clusters, model.moments, model.sizes
    FROM unnest(old_numbers) WITH ORDINALITY AS cluster (j, place);
    RETURN model;
END
$$;
