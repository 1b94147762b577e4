-- The online loop. The state is a clustering's moments, whatever the number of rows learnt.

-- As many rows as fill 16 MB.
CREATE OR REPLACE FUNCTION pgfcm._most_batch_rows(d int) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN 2000000 / (d + 8);

CREATE OR REPLACE FUNCTION pgfcm._nothing_learnt(clustering pgfcm._clustering) RETURNS pgfcm._learning
LANGUAGE plpgsql STABLE AS $$
DECLARE
    learning pgfcm._learning;
BEGIN
    learning.id := gen_random_uuid();
    learning.clustering := clustering;
    learning.sizes := array_fill(0::bigint, ARRAY[pgfcm._k(clustering)]);
    SELECT 0, 0, 0, 0, 0 INTO learning.objective, learning.learnt, learning.incomplete, learning.unfit, learning.wild;
    RETURN learning;
END
$$;

-- Scores a batch by the clustering from before it, and merges its moments into the clustering's.
CREATE OR REPLACE FUNCTION pgfcm._learn_batch(learning pgfcm._learning, batch pgfcm._data, half_life float8)
RETURNS pgfcm._learning
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    clustering pgfcm._clustering := learning.clustering;
    kept CONSTANT float8 := 2::float8 ^ greatest(-pgfcm._size(batch) / half_life, -400);
    moments pgfcm._moments[] := clustering.moments;
    sizes bigint[] := learning.sizes;
    extras pgfcm._extras;
    pass pgfcm._pass;
BEGIN
    extras.scatter := coalesce(clustering.covariance, 'diagonal');
    pass := pgfcm._sums(batch, clustering, extras);
    FOR j IN 1..cardinality(moments) LOOP
        IF half_life IS NOT NULL THEN
            moments[j] := pgfcm._fade(moments[j], kept);
        END IF;
        moments[j] := pgfcm._merge(moments[j], 1, pass.moments[j]);
        IF pgfcm._is_spherical(clustering.metric) AND pass.moments[j].weight > 0 THEN
            moments[j].mean := pgfcm._centroid(clustering.metric, moments[j].mean);
        END IF;
        sizes[j] := sizes[j] + pass.counts[j];
    END LOOP;
    clustering := pgfcm._update(clustering, pgfcm._steer(clustering, pass.moments, moments));
    clustering.spread := pgfcm._spread_of(moments);
    learning.clustering := clustering;
    learning.sizes := sizes;
    learning.objective := learning.objective + pass.objective;
    learning.learnt := learning.learnt + pgfcm._size(batch);
    RETURN learning;
END
$$;

-- The size beyond which a feature is wild: far outside all that the clustering has seen.
CREATE OR REPLACE FUNCTION pgfcm._wild_bound(clustering pgfcm._clustering) RETURNS float8
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deviation CONSTANT float8 := sqrt(pgfcm._total_variance(pgfcm._overall(clustering.moments)));
BEGIN
    RETURN (SELECT 2 * max(abs(c)) FROM unnest(clustering.clusters), unnest(centroid) AS c)
           + pgfcm._constant('wild_spreads') * greatest(deviation, 1);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._largest_feature(points pgfcm._point[]) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (SELECT max(abs(feature)) FROM unnest(points), unnest(x) AS feature);

CREATE OR REPLACE FUNCTION pgfcm._with_wild(learning pgfcm._learning, count int, example float8[])
RETURNS pgfcm._learning
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    learning.wild := learning.wild + count;
    learning.wild_point := coalesce(learning.wild_point, example);
    RETURN learning;
END
$$;

-- Learns the rows of a query, in batches. Its columns are x and w, as the backend's scores have them. Unless all rows
-- are trusted, wild ones are held back. They are left out if their run is short; a long one shows that the stream
-- has moved.
--
-- The rows are read under the caller's search_path, so the loop uses built-in functions with their exact types only.
CREATE OR REPLACE FUNCTION pgfcm._learn(
    learning pgfcm._learning, data pgfcm._data, query text, batch_size int, half_life float8,
    is_trusted boolean = false)
RETURNS pgfcm._learning
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    largest CONSTANT float8 := 1e30;  -- of a feature whose squares can still be summed
    most_rows CONSTANT int := pgfcm._most_batch_rows(pgfcm._d(learning.clustering));
    bound float8 := CASE WHEN is_trusted THEN 'Infinity' ELSE pgfcm._wild_bound(learning.clustering) END;
    batch pgfcm._data := pgfcm._in_memory(data, NULL, is_sample => false);
    rows refcursor;
    has_row boolean := true;
    x float8[];
    w float8;
    points pgfcm._point[] := '{}';
    n int := 0;     -- points that wait to be learnt
    held int := 0;  -- and wild ones after those
BEGIN
    batch.is_batch := true;
    batch.points_id := learning.id;
    batch.fits_float4 := bound < 1e9 OR is_trusted AND data.fits_float4;
    PERFORM pgfcm._use_callers_path(data.source);
    OPEN rows NO SCROLL FOR EXECUTE query USING data.points, NULL::float8[], (data.source).given;  -- as in _select
    WHILE has_row LOOP
        FETCH rows INTO x, w;
        has_row := FOUND;
        IF has_row AND (pgfcm._is_within(x, bound) AND pgfcm._is_valid_weight(w)) IS NOT TRUE THEN
            IF pgfcm._is_within(x, 'Infinity') IS NOT TRUE THEN
                learning.incomplete := learning.incomplete + 1;
            ELSIF pgfcm._is_valid_weight(w) IS NOT TRUE THEN
                learning.unfit := learning.unfit + 1;
                learning.unfit_weight := CASE learning.unfit WHEN 1 THEN w ELSE learning.unfit_weight END;
            ELSIF NOT pgfcm._is_within(x, largest) THEN
                learning := pgfcm._with_wild(learning, 1, x);
            ELSE
                held := held + 1;
                points[n + held] := ROW(0, w, x)::pgfcm._point;
            END IF;
            CONTINUE WHEN held < pgfcm._constant('wild_run');
            bound := greatest(bound, 2 * pgfcm._largest_feature(points[n + 1:n + held]));
            batch.fits_float4 := false;
            batch.tolerance := 0;
            n := n + held;
        ELSE
            IF held > 0 THEN
                learning := pgfcm._with_wild(learning, held, points[n + 1].x);
            END IF;
            IF has_row THEN
                n := n + 1;
                points[n] := ROW(0, w, x)::pgfcm._point;
            END IF;
        END IF;
        held := 0;

        IF n > most_rows THEN
            PERFORM pgfcm._require_within('rows in a batch', batch_size, most_rows, 'Use a smaller batch_size.');
        END IF;
        WHILE n >= batch_size OR n > 0 AND NOT has_row LOOP
            batch.points := points[:least(n, batch_size)];
            learning := pgfcm._learn_batch(learning, batch, half_life);
            points := points[least(n, batch_size) + 1:n];
            n := greatest(n - batch_size, 0);
        END LOOP;
    END LOOP;
    CLOSE rows;
    RETURN learning;
END
$$;

-- The iteration that some learning amounts to. Its delta is the longest move of a centroid.
CREATE OR REPLACE FUNCTION pgfcm._online_iteration(
    before pgfcm._cluster[], learning pgfcm._learning, started timestamptz)
RETURNS pgfcm._iteration
LANGUAGE plpgsql STABLE AS $$
DECLARE
    after CONSTANT pgfcm._clustering := learning.clustering;
BEGIN
    RETURN (SELECT ROW(NULL, learning.learnt,
                       max(sqrt(pgfcm._distance(centroid, before[ordinality].centroid, NULL))) * after.unit,
                       learning.objective, date_part('epoch', clock_timestamp() - started))::pgfcm._iteration
            FROM unnest(after.clusters) WITH ORDINALITY);
END
$$;

-- The online pass that ends the fit of a streaming algorithm, whose solution comes warmed up on the sample. It starts
-- with the weight of the rows that it has really seen, and ends with the table's again.
CREATE OR REPLACE FUNCTION pgfcm._learn_shuffled(solution pgfcm._solution, data pgfcm._data, sample pgfcm._data)
RETURNS pgfcm._solution
LANGUAGE plpgsql STABLE AS $$
DECLARE
    started CONSTANT timestamptz := clock_timestamp();
    seen CONSTANT float8 := least(pgfcm._size(sample) / pgfcm._size(data), 1);
    clustering pgfcm._clustering := solution.clustering;
    learning pgfcm._learning;
BEGIN
    clustering.moments := ARRAY(SELECT pgfcm._fade(moments, seen) FROM unnest(clustering.moments) AS moments);
    -- Shuffling by rank depends on neither the physical order nor the units, and spreads equal rows.
    learning := pgfcm._learn(
        pgfcm._nothing_learnt(clustering), data,
        format('SELECT x, w FROM (%s) AS rows ORDER BY hashint8extended(row_number() OVER (ORDER BY x, w), %L::int8)',
               pgfcm._scores_sql(data, clustering, '{x,w}'), data.seed),
        least(greatest(floor(pgfcm._size(data) / 32), 1), 256)::int, NULL, is_trusted => true);
    learning.learnt := data.rows;
    solution.history := solution.history || pgfcm._online_iteration(clustering.clusters, learning, started);
    solution.clustering := pgfcm._update(clustering, ARRAY(
        SELECT pgfcm._fade(moments, 1 / (1 + seen)) FROM unnest((learning.clustering).moments) AS moments));
    solution.pass := pgfcm._sums(data, solution.clustering);
    RETURN solution;
END
$$;
