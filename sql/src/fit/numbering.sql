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

-- For a message: the names that were given to a model's clusters, as in 1 = 'Fiji'.
CREATE OR REPLACE FUNCTION pgfcm._given_names(model pgfcm._model) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT format('%s = %L', j, name) FROM unnest((model).names) WITH ORDINALITY AS given (name, j)
             WHERE name IS NOT NULL ORDER BY j);

-- Whether a fit with other options takes over the earlier model's names, and with them its numbers.
CREATE OR REPLACE FUNCTION pgfcm._inherits_names(model pgfcm._model, earlier pgfcm._model, source regclass)
RETURNS boolean
LANGUAGE sql STABLE
RETURN pgfcm._given_names(earlier) <> '{}' AND pgfcm._has_source(earlier, source) AND (model).k = (earlier).k
   AND pgfcm._column_names((model).features) <@ pgfcm._column_names((earlier).features)
   AND pgfcm._column_names((model).features) @> pgfcm._column_names((earlier).features);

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
    FOR j IN 1..model.k LOOP
        point := pgfcm._to_source(earlier.features, earlier.transforms, earlier.metric, earlier.clusters[j].centroid);
        before[j] := pgfcm._round_cluster(coalesce(
            pgfcm._to_engine(pgfcm._space_of(model), ARRAY(SELECT point[place] FROM unnest(places) AS place)),
            model.clusters[j].centroid));
    END LOOP;
    RETURN pgfcm._match_nearest(pgfcm._distances(before, pgfcm._clustering_of(model)));
END
$$;

-- The matching for a table of squared distances. It sums the roots of the distances, which makes one far move cheaper
-- than a chain of shorter ones: the clusters that stayed keep their partners.
CREATE OR REPLACE FUNCTION pgfcm._match_nearest(squares float8[]) RETURNS int[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    line float8[];
    costs float8[];
BEGIN
    FOREACH line SLICE 1 IN ARRAY squares LOOP
        costs := costs || ARRAY[ARRAY(SELECT sqrt(sqrt(greatest(square, 0))) FROM unnest(line) AS square)];
    END LOOP;
    RETURN pgfcm._match(costs);
END
$$;

-- For each cluster of the earlier model, the new one under which the most rows stay where they were. The present
-- numbers settle ties. They also stand if the rows agree little better than by chance (Cohen's kappa), as when a
-- reload has dealt out the keys anew.
CREATE OR REPLACE FUNCTION pgfcm._order_by_shared_rows(moves pgfcm._moves, k int) RETURNS int[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    least_kappa CONSTANT float8 := 0.25;
    costs float8[] := array_fill(0, ARRAY[k, k]);
    old_sizes float8[] := array_fill(0, ARRAY[k]);
    new_sizes float8[] := old_sizes;
    total float8 := 0;
    move record;
    numbers int[];
    stayed float8;
    by_chance float8;
BEGIN
    FOR j IN 1..k LOOP
        costs[j][j] := -0.5 / k;  -- less than one row, all told
    END LOOP;
    FOR move IN SELECT * FROM pgfcm._each_move(moves) WHERE from_cluster BETWEEN 1 AND k AND to_cluster IS NOT NULL LOOP
        costs[move.from_cluster][move.to_cluster] := costs[move.from_cluster][move.to_cluster] - move.rows;
        old_sizes[move.from_cluster] := old_sizes[move.from_cluster] + move.rows;
        new_sizes[move.to_cluster] := new_sizes[move.to_cluster] + move.rows;
        total := total + move.rows;
    END LOOP;
    numbers := pgfcm._match(costs);
    SELECT sum(floor(-costs[j][numbers[j]])), sum(old_sizes[j] * new_sizes[numbers[j]]) / nullif(total, 0)
    INTO stayed, by_chance FROM generate_series(1, k) AS j;
    RETURN CASE WHEN stayed - by_chance >= least_kappa * (total - by_chance) THEN numbers
                ELSE ARRAY(SELECT generate_series(1, k)) END;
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
