-- Starting centroids, from the sample in memory. They come as a K-means clustering, called the seeds.

CREATE OR REPLACE FUNCTION pgfcm._require_distinct(k int, distinct_rows float8) RETURNS void
LANGUAGE sql STABLE
RETURN pgfcm._require(distinct_rows >= k, format('cannot make %s clusters from %s distinct rows', k, distinct_rows),
                      format('Use k <= %s, or add columns that tell the rows apart.', distinct_rows));

CREATE OR REPLACE FUNCTION pgfcm._at_points(points pgfcm._point[], picks int[]) RETURNS pgfcm._cluster[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT pgfcm._round_cluster(points[i].x) FROM unnest(picks) AS i);
END
$$;

-- The running total of the products of two arrays' elements.
CREATE OR REPLACE FUNCTION pgfcm._running_total(a float8[], b float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    total float8 := 0;
BEGIN
    FOR i IN 1..cardinality(a) LOOP
        total := total + a[i] * b[i];
        a[i] := total;
    END LOOP;
    RETURN a;
END
$$;

-- k-means++: each new centroid is a row drawn in proportion to its squared distance from the centroids so far or, if
-- greedy, the best of a few such rows. purpose names the sequence of random numbers.
CREATE OR REPLACE FUNCTION pgfcm._kmeans_plus_plus(
    seeds pgfcm._clustering, k int, sample pgfcm._data, purpose int, is_greedy boolean)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    points CONSTANT pgfcm._point[] := sample.points;
    n CONSTANT int := cardinality(points);
    tries CONSTANT int := CASE WHEN NOT is_greedy THEN 1 WHEN k > 200 THEN 3 ELSE 2 + floor(ln(k)) END;
    -- For each try: its error, and each row's squared distance from the nearest centroid with it.
    query CONSTANT text := format(
        'SELECT ARRAY[%s] FROM (SELECT w, %s FROM (SELECT w, qs, numbers[i] AS nearest FROM scores OFFSET 0) AS rows
                                OFFSET 0) AS rows',
        pgfcm._list(pgfcm._each('ROW(%1$s, sum(w * q%1$s), array_agg(q%1$s))::pgfcm._point', tries)),
        pgfcm._list(pgfcm._each('least(nearest, qs[%1$s]) AS q%1$s', tries)));
    weights CONSTANT float8[] := ARRAY(SELECT (unnest(points)).w);
    nearest float8[] := array_fill('Infinity'::float8, ARRAY[n]);
    chances float8[] := pgfcm._running_total(weights, array_fill(1::float8, ARRAY[n]));
    total CONSTANT float8 := chances[n];
    chosen int[] := '{}';
    picks int[];
    outcomes pgfcm._point[];
    best int;
    started timestamptz;
BEGIN
    seeds.spread := 1;  -- of the order that engine units give
    FOR j IN 1..k LOOP
        started := clock_timestamp();
        picks := ARRAY(
            SELECT 1 + width_bucket(chances[n] * pgfcm._random(
                sample.seed, purpose, j * tries + CASE j WHEN 1 THEN 1 ELSE try END), chances[:n - 1])
            FROM generate_series(1, tries) AS try);
        IF picks && chosen THEN
            -- The rows that are left differ from the centroids by little more than the rounding error.
            picks := ARRAY(SELECT CASE WHEN pick <> ALL (chosen) THEN pick
                                       ELSE (SELECT min(i) FROM generate_series(1, n) AS i WHERE i <> ALL (chosen)) END
                           FROM unnest(picks) AS pick);
        END IF;
        seeds.clusters := pgfcm._at_points(points, picks);
        outcomes := pgfcm._ask_scores(NULL::pgfcm._point[], sample, seeds, '{i,w,qs}', query, nearest, 'repeated');
        SELECT i INTO best FROM unnest(outcomes) ORDER BY w::real, i LIMIT 1;
        chosen := chosen || picks[best];
        EXIT WHEN j = k;

        nearest := outcomes[best].x;
        chances := pgfcm._running_total(weights, nearest);
        seeds.spread := chances[n] / total;
        PERFORM pgfcm._tell_progress(sample.started, started, format('chose %s of %s starting centroids', j, k));
    END LOOP;
    seeds.clusters := pgfcm._at_points(points, chosen);
    seeds.moments := NULL;
    RETURN seeds;
END
$$;

-- A few of Lloyd's iterations, which are no part of the fit's history. They are given up if they will not get the
-- spread below to_beat.
CREATE OR REPLACE FUNCTION pgfcm._polish(seeds pgfcm._clustering, data pgfcm._data, to_beat float8 = NULL)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A misplaced centroid costs about 1 / k of the error, which has to stand out from what is left to gain.
    goal pgfcm._goal := pgfcm._goal_of('plain', 'relative', least(0.01, 0.004 + 0.06 / pgfcm._k(seeds)), 11);
    solution pgfcm._solution;
    error float8;
BEGIN
    IF NOT pgfcm._is_in_memory(data) THEN
        goal.eps := least(goal.eps, 0.3 / pgfcm._d(seeds));  -- a move along one of many axes gains only its share
    END IF;
    goal.to_beat := to_beat * data.weight;
    solution := pgfcm._iterate(seeds, data, goal);
    seeds := solution.next;
    -- The pass measured the error before the last update, so allow for what that has gained.
    error := (solution.pass).objective
             - pgfcm._excess_error(seeds.moments, (solution.clustering).clusters)
             + pgfcm._excess_error(seeds.moments, seeds.clusters);
    seeds.spread := greatest(error, 0) / data.weight;
    RETURN seeds;
END
$$;

-- The papers' start: the first k distinct rows by key.
CREATE OR REPLACE FUNCTION pgfcm._first_rows(k int, data pgfcm._data) RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    raw CONSTANT pgfcm._rows := pgfcm._read(data, (data.source).key);
    rows pgfcm._rows := pgfcm._scale(raw, data.space, as_columns => false, usable_only => true);
    growth CONSTANT int := 100;  -- of the rows that are looked at, each time that too many are equal
    size bigint := 2 * k;
    points pgfcm._point[];
BEGIN
    rows.filter := concat_ws(' AND ', rows.filter, rows.weight || ' > ''0''');
    WHILE coalesce(cardinality(points), 0) < k AND size < growth * data.rows LOOP
        points := pgfcm._select(NULL::pgfcm._point[], data.source, format($sql$
            SELECT pg_catalog.array_agg(ROW(0, 0, x)::pgfcm._point ORDER BY place)
            FROM (SELECT x, min(place) AS place
                  FROM (SELECT x, row_number() OVER () AS place
                        FROM (SELECT x FROM %s %s LIMIT %s) AS earliest) AS numbered
                  GROUP BY x ORDER BY place LIMIT %s) AS different$sql$,
            pgfcm._from(rows),
            CASE WHEN raw.keep <> '{}' THEN format('ORDER BY %s, 1', pgfcm._list(raw.keep)) END,
            size, k));
        size := growth * size;
    END LOOP;
    RETURN ARRAY(SELECT pgfcm._round_cluster(x) FROM unnest(points));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._given_centroids(k int, space pgfcm._space, centroids float8[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(space.features);
    clusters pgfcm._cluster[] := '{}';
    point float8[];
BEGIN
    IF d = 1 AND array_ndims(centroids) = 1 THEN
        centroids := ARRAY(SELECT ARRAY[c] FROM unnest(centroids) AS c);
    END IF;
    PERFORM pgfcm._require(
        array_ndims(centroids) = 2 AND array_length(centroids, 1) = k AND array_length(centroids, 2) = d,
        format('centroids has the dimensions %s, where %s x %s are needed', array_dims(centroids), k, d),
        format('Give a row for each cluster, with a value for each of: %s.',
               pgfcm._some(ARRAY(SELECT name FROM unnest(space.features)))));
    FOREACH point SLICE 1 IN ARRAY centroids LOOP
        clusters := clusters || pgfcm._round_cluster(pgfcm._to_engine(space, point[:]));
        PERFORM pgfcm._require(
            pgfcm._is_within(point, 'Infinity') AND clusters[cardinality(clusters)].centroid IS NOT NULL,
            format('%s cannot be a centroid', point),
            'Give finite numbers: not all zeros with the cosine metric, and degrees in range with haversine.');
    END LOOP;
    PERFORM pgfcm._require((SELECT count(DISTINCT centroid) FROM unnest(clusters)) = k,
                           format('two of the centroids %s are equal', centroids), 'Give k different ones.');
    RETURN clusters;
END
$$;

-- k seeds for a clustering, in the way that init names, or at the given centroids.
CREATE OR REPLACE FUNCTION pgfcm._seed(
    clustering pgfcm._clustering, k int, sample pgfcm._data, init text = 'auto', centroids float8[] = NULL)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    seeds pgfcm._clustering := pgfcm._kmeans_at(clustering, '{}');
BEGIN
    PERFORM pgfcm._require_distinct(k, pgfcm._size(sample));
    IF centroids IS NOT NULL THEN
        seeds.clusters := pgfcm._given_centroids(k, sample.space, centroids);
    ELSIF init = 'first' THEN
        seeds.clusters := pgfcm._first_rows(k, pgfcm._fraction_of(sample, 1));
    ELSIF init = 'random' THEN
        seeds.clusters := pgfcm._at_points(sample.points, ARRAY(
            SELECT i FROM unnest(sample.points) ORDER BY -ln(pgfcm._random(sample.seed, 0, i)) / w LIMIT k));
    ELSE
        sample := pgfcm._for_starts(sample);
        seeds := pgfcm._kmeans_plus_plus(seeds, k, sample, 0, is_greedy => true);
        RETURN CASE init WHEN 'auto' THEN pgfcm._swap(pgfcm._polish(seeds, sample), sample) ELSE seeds END;
    END IF;
    seeds.spread := 1;  -- of the order that engine units give
    RETURN seeds;
END
$$;

-- The data with the looser tolerance that starts can afford, which allows quicker arithmetic.
CREATE OR REPLACE FUNCTION pgfcm._for_starts(data pgfcm._data) RETURNS pgfcm._data
LANGUAGE sql IMMUTABLE
RETURN pgfcm._with_tolerance(data, pgfcm._constant('start_tolerance'));
