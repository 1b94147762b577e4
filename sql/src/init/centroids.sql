-- Starting centroids, from the sample. The functions here take a K-means model.

CREATE OR REPLACE FUNCTION pgfcm._require_distinct(k int, distinct_rows int) RETURNS void
LANGUAGE sql STABLE
RETURN pgfcm._require(distinct_rows >= k, format('cannot make %s clusters from %s distinct rows', k, distinct_rows),
                      format('Use k <= %s, or add columns that tell the rows apart.', distinct_rows));

CREATE OR REPLACE FUNCTION pgfcm._at_rows(sample pgfcm._row[], picks int[]) RETURNS pgfcm._cluster[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT pgfcm._round(sample[i].x) FROM unnest(picks) AS i);
END
$$;

-- Greedy k-means++: each new centroid is the best of a few rows, drawn in proportion to their squared distance
-- from the centroids so far. Once there are many, it adds several at a time.
CREATE OR REPLACE FUNCTION pgfcm._kmeans_plus_plus(model pgfcm._model, data pgfcm._data, purpose int, greedy boolean)
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows CONSTANT pgfcm._rows := pgfcm._sample_rows(model, data.vector_schema);
    n CONSTANT int := cardinality(data.sample);
    tries CONSTANT int := CASE WHEN NOT greedy THEN 1
                               WHEN model.k > CASE rows.shape WHEN 'vector' THEN 200 ELSE 50 END THEN 3
                               ELSE 2 + floor(ln(model.k)) END;
    chosen pgfcm._cluster[] := '{}';
    nearest float8[] := array_fill('Infinity'::float8, ARRAY[n]);
    -- The running total of the rows' chances.
    chances float8[] := ARRAY(SELECT sum(w) OVER (ROWS UNBOUNDED PRECEDING) FROM (SELECT (unnest(data.sample)).w) AS r);
    total CONSTANT float8 := chances[n];
    batch int;
    draws int := 0;
    picks int[];
    errors float8[];
    state float8[];
BEGIN
    LOOP
        batch := least(1 + cardinality(chosen) / CASE WHEN cardinality(rows.x) > 100 THEN 3 ELSE 6 END,
                       model.k - cardinality(chosen));
        picks := ARRAY(
            SELECT 1 + width_bucket(chances[n] * pgfcm._random(data.seed, purpose, draws + draw), chances[:n - 1])
            FROM generate_series(1, batch * CASE WHEN chosen = '{}' THEN 1 ELSE tries END) AS draw);
        draws := draws + cardinality(picks);
        IF cardinality(picks) > batch THEN
            model.clusters := pgfcm._at_rows(data.sample, picks);
            errors := pgfcm._ask(NULL::float8[], data, 0, format('SELECT ARRAY[%s] FROM %s',
                pgfcm._list(pgfcm._each('sum(w * least($2[i], q%s))', cardinality(picks))),
                pgfcm._from(pgfcm._distances(rows, model))), nearest);
            picks := ARRAY(SELECT DISTINCT ON (place % batch) i
                           FROM unnest(picks, errors) WITH ORDINALITY AS pick (i, error, place)
                           ORDER BY place % batch, pgfcm._steady(error), place);
        END IF;
        model.clusters := pgfcm._at_rows(data.sample, ARRAY(SELECT DISTINCT unnest(picks) ORDER BY 1));
        chosen := chosen || model.clusters;
        EXIT WHEN cardinality(chosen) = model.k;

        state := pgfcm._ask(NULL::float8[], data, 0, format($sql$
            SELECT array_agg(q) || array_agg(chance)
            FROM (SELECT q, sum(w * q) OVER (ROWS UNBOUNDED PRECEDING) AS chance
                  FROM (SELECT w, least($2[i], %s) AS q FROM %s) AS distances) AS chances$sql$,
            pgfcm._list(pgfcm._each('q%s', cardinality(model.clusters))), pgfcm._from(pgfcm._distances(rows, model))),
            nearest);
        nearest := state[:n];
        chances := state[n + 1:];
        model.objective := chances[n] * model.weight / total;  -- tells whether squares may be expanded
        IF chances[n] = 0 THEN
            PERFORM pgfcm._require_distinct(model.k, cardinality(chosen));
        END IF;
    END LOOP;
    RETURN chosen;
END
$$;

-- A few of Lloyd's iterations on a sample, which are no part of the fit's history. It gives up early on
-- clusters that are not going to get the objective below goal.
CREATE OR REPLACE FUNCTION pgfcm._polish(model pgfcm._model, data pgfcm._data, goal float8 = NULL, level float8 = 0)
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    pass pgfcm._pass;
    gain float8;
BEGIN
    FOR s IN 1..12 LOOP
        pass := pgfcm._run_pass(model, data, level);
        gain := pgfcm._pull(pass.moments, model.clusters);
        model := pgfcm._step(model, data, level, pass.moments);
        IF model.metric = 'cosine' THEN
            gain := gain - pgfcm._pull(pass.moments, model.clusters);
        END IF;
        model.objective := greatest(pass.objective - gain, 0);
        EXIT WHEN 0 < ALL (pass.sizes)
              AND (gain <= least(0.005, 0.002 + 0.03 / model.k) * model.objective OR model.objective - 5 * gain > goal);
    END LOOP;
    RETURN model;
END
$$;

-- The papers' start: the first k distinct rows by key.
CREATE OR REPLACE FUNCTION pgfcm._first_rows(model pgfcm._model, data pgfcm._data) RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    raw CONSTANT pgfcm._rows := pgfcm._read(model, data.source, (data.source).key);
    rows pgfcm._rows := pgfcm._scale(raw, model);
    points float8[];
    size bigint := 2 * model.k;
BEGIN
    rows.filter := concat_ws(' AND ', rows.filter, rows.weight || ' > ''0''');
    WHILE coalesce(array_length(points, 1), 0) < model.k AND size < 100 * data.rows LOOP
        points := pgfcm._select(NULL::float8[], data.source, format($sql$
            SELECT pg_catalog.array_agg(x ORDER BY place)
            FROM (SELECT x, min(place) AS place
                  FROM (SELECT x, row_number() OVER () AS place
                        FROM (SELECT %s AS x FROM %s %s LIMIT %s) AS earliest) AS numbered
                  GROUP BY x ORDER BY place LIMIT %s) AS different$sql$,
            pgfcm._x_array(rows), pgfcm._from(rows),
            CASE WHEN raw.keep <> '{}' THEN format('ORDER BY %s, 1', pgfcm._list(raw.keep)) END, size, model.k));
        size := 100 * size;
    END LOOP;
    RETURN ARRAY(SELECT pgfcm._round(ARRAY(SELECT unnest(points[j:j]))) FROM generate_subscripts(points, 1) AS j);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._given_centroids(model pgfcm._model, centroids float8[]) RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(model.features);
    clusters pgfcm._cluster[] := '{}';
    point float8[];
BEGIN
    IF d = 1 AND array_ndims(centroids) = 1 THEN
        centroids := ARRAY(SELECT ARRAY[c] FROM unnest(centroids) AS c);
    END IF;
    PERFORM pgfcm._require(
        array_ndims(centroids) = 2 AND array_length(centroids, 1) = model.k AND array_length(centroids, 2) = d,
        format('centroids has the dimensions %s, where %s x %s are needed', array_dims(centroids), model.k, d),
        format('Give a row for each cluster, with a value for each of: %s.',
               pgfcm._some(ARRAY(SELECT name FROM unnest(model.features)))));
    FOREACH point SLICE 1 IN ARRAY centroids LOOP
        clusters := clusters || pgfcm._round(pgfcm._to_engine(model.features, model.metric, point[:]));
        PERFORM pgfcm._require(
            'Infinity' > ALL (point) AND '-Infinity' < ALL (point)
                AND clusters[cardinality(clusters)].centroid IS NOT NULL,
            format('%s cannot be a centroid', point), 'Give finite numbers, and not all zeros with the cosine metric.');
    END LOOP;
    PERFORM pgfcm._require((SELECT count(DISTINCT centroid) FROM unnest(clusters)) = model.k,
                           format('two of the centroids %s are equal', centroids), 'Give k different ones.');
    RETURN clusters;
END
$$;

-- The model with its starting centroids, as a K-means model.
CREATE OR REPLACE FUNCTION pgfcm._seed(model pgfcm._model, data pgfcm._data, init text, centroids float8[] = NULL)
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM pgfcm._require_distinct(model.k, coalesce(cardinality(data.sample), 0));
    model := pgfcm._with_algorithm(model, 'kmeans');
    model.moments := NULL;
    model.clusters := CASE
        WHEN centroids IS NOT NULL THEN pgfcm._given_centroids(model, centroids)
        WHEN init = 'first' THEN pgfcm._first_rows(model, data)
        WHEN init = 'random' THEN pgfcm._at_rows(data.sample, ARRAY(
            SELECT i FROM unnest(data.sample) ORDER BY -ln(pgfcm._random(data.seed, 0, i)) / w LIMIT model.k))
        ELSE pgfcm._kmeans_plus_plus(model, data, 0, true) END;
    IF init = 'auto' AND centroids IS NULL THEN
        model := pgfcm._swap(pgfcm._polish(model, data), data);
    END IF;
    RETURN model;
END
$$;
