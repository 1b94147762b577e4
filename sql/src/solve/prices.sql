-- Bounded sizes. Each cluster has a price, and a row goes to the least squared distance plus price.
--
-- A row's margin is how much more its second cluster would cost. One pass bundles the rows by their two clusters and
-- by their margin, to within a factor of 2. The bundles are few whatever the size of the table: large ones deep inside
-- the clusters, and single rows at the borders. Prices that are right for them are nearly right for the rows, and the
-- next pass bundles more finely around the new borders.

CREATE OR REPLACE FUNCTION pgfcm._prices(clustering pgfcm._clustering) RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT coalesce(bias, 0) FROM unnest((clustering).clusters));

CREATE OR REPLACE FUNCTION pgfcm._at_prices(clustering pgfcm._clustering, prices float8[]) RETURNS pgfcm._clustering
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    clustering.clusters := ARRAY(SELECT ROW(centroid, NULL, NULL, NULL, 1, prices[ordinality::int])::pgfcm._cluster
                                 FROM unnest(clustering.clusters) WITH ORDINALITY);
    RETURN clustering;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._bundle(clustering pgfcm._clustering, data pgfcm._data) RETURNS pgfcm._bundles
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(clustering);
    prices CONSTANT float8[] := pgfcm._prices(clustering);
    -- A prepared query gets its prices anew for each run.
    price_terms CONSTANT text[] := CASE WHEN pgfcm._is_in_memory(data) THEN pgfcm._each('(SELECT numbers[%s])', k)
                                        ELSE ARRAY(SELECT pgfcm._literal(price) FROM unnest(prices) AS price) END;
    -- A margin is safe from rounding at these shares of a small squared distance, and of the largest price.
    of_square CONSTANT float8 := 1e-8;
    of_price CONSTANT float8 := 1e-14;
    others CONSTANT text[] := pgfcm._each('other%s', k);
    rows pgfcm._rows :=
        pgfcm._rows_from('scores', (data.source).distribution_column IS NOT NULL AND NOT pgfcm._is_in_memory(data));
    found pgfcm._point[];  -- i is the cluster, and x the least margin, the mean cost and then the mean point
    bundles pgfcm._bundles;
BEGIN
    rows.keep := '{w,x,cluster,cost}';
    rows := pgfcm._layer(
        rows, pgfcm._each('CASE WHEN cluster <> %2$s THEN qs[%2$s] + %1$s END AS other%2$s', price_terms));
    rows := pgfcm._kept_layer(rows, 'next_cost', format('least(%s)', pgfcm._list(others)), others);
    found := pgfcm._ask_scores(NULL::pgfcm._point[], data, clustering, '{w,x,cluster,cost,qs}', format($sql$
        SELECT pg_catalog.array_agg(ROW(cluster, w, x)::pgfcm._point ORDER BY cluster, second, octave)
        FROM (SELECT cluster, CASE next_cost %s END AS second,
                     floor(ln(abs(next_cost - cost) + '1e-100') / ln('2'::float8)) AS octave,
                     sum(w) AS w, ARRAY[min(next_cost - cost), sum(w * cost) / sum(w), %s] AS x
              FROM %s GROUP BY 1, 2, 3) AS bundles$sql$,
        array_to_string(pgfcm._each('WHEN %s THEN %s', others), ' '),
        pgfcm._list(pgfcm._each('sum(w * x[%s]) / sum(w)', pgfcm._d(clustering))), pgfcm._from(rows)),
        prices, CASE WHEN pgfcm._is_in_memory(data) THEN 'repeated' ELSE 'once' END);

    SELECT array_agg(w), array_agg(pgfcm._round_cluster(x[3:])), array_agg(i), sum(w), min(x[1]),
           greatest(sum(w * (x[2] - prices[i])), 0),
           greatest(of_square * percentile_disc(0.1) WITHIN GROUP (ORDER BY x[2] - prices[i]),
                    of_price * max(abs(prices[i])), 1e-30)
    INTO bundles.weights, bundles.means, bundles.clusters, bundles.weight, bundles.margin, bundles.objective,
         bundles.gap
    FROM unnest(found);
    bundles.sizes := ARRAY(SELECT coalesce(sum(w), 0) FROM generate_series(1, k) AS j LEFT JOIN unnest(found) ON i = j
                           GROUP BY j ORDER BY j);
    RETURN bundles;
END
$$;

-- The pass that there would be if the bundles went to the clusters at the least cost within these bounds, and the
-- prices that about send them there.
CREATE OR REPLACE FUNCTION pgfcm._deal_out(
    bundles pgfcm._bundles, clustering pgfcm._clustering, lows float8[], highs float8[])
RETURNS pgfcm._pass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(clustering);
    means CONSTANT pgfcm._cluster[] := bundles.means;
    homes CONSTANT int[] := bundles.clusters;
    squares CONSTANT float8[] := pgfcm._distances(means, clustering, tolerance => 0);
    dealt CONSTANT record :=
        pgfcm._transport(bundles.weights, squares, homes, lows, highs, bundles.gap, pgfcm._prices(clustering));
    flows CONSTANT float8[] := dealt.flows;
    objective float8 := bundles.objective;
    weight float8;
    total float8[];
    pass pgfcm._pass;
BEGIN
    FOR j IN 1..k LOOP
        weight := 0;
        total := array_fill(0::float8, ARRAY[pgfcm._d(clustering)]);
        FOR i IN 1..cardinality(homes) LOOP
            CONTINUE WHEN flows[i][j] = 0;
            weight := weight + flows[i][j];
            total := pgfcm._plus(total, flows[i][j], means[i].centroid);
            objective := objective + flows[i][j] * (squares[i][j] - squares[i][homes[i]]);
        END LOOP;
        pass.sizes := pass.sizes || weight;
        pass.moments := pass.moments || ROW(
            weight, coalesce(pgfcm._times(1 / nullif(weight, 0), total), clustering.clusters[j].centroid),
            NULL)::pgfcm._moments;
    END LOOP;
    pass.objective := objective;
    pass.prices := dealt.prices;
    RETURN pass;
END
$$;

-- The batch loop's E step under the goal's bounds. A sample's sums are scaled up to the weight that it stands for.
CREATE OR REPLACE FUNCTION pgfcm._bounded_sums(data pgfcm._data, clustering pgfcm._clustering, goal pgfcm._goal)
RETURNS pgfcm._pass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    bundles pgfcm._bundles := pgfcm._bundle(
        clustering, CASE goal.method WHEN 'exact' THEN data
                                     ELSE pgfcm._with_tolerance(data, pgfcm._constant('start_tolerance')) END);
    factor CONSTANT float8 := CASE WHEN data.is_sample THEN data.weight / bundles.weight ELSE 1 END;
    k CONSTANT int := pgfcm._k(clustering);
    -- Without its strays, the data may fall short.
    min_size CONSTANT float8 := least(goal.min_size, factor * bundles.weight / k);
    pass pgfcm._pass;
BEGIN
    bundles.weights := pgfcm._times(factor, bundles.weights);
    bundles.objective := factor * bundles.objective;
    pass := pgfcm._deal_out(bundles, clustering, array_fill(min_size, ARRAY[k]), array_fill(goal.max_size, ARRAY[k]));
    pass.rows := pgfcm._size(data);
    RETURN pass;
END
$$;

-- The goal with its bounds a thousandth further in, where there is room, so that a near miss is no miss.
CREATE OR REPLACE FUNCTION pgfcm._aim_inside(goal pgfcm._goal, data pgfcm._data, k int) RETURNS pgfcm._goal
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    mean CONSTANT float8 := data.weight / k;
    slack CONSTANT float8 := floor(data.rows / k / 1000) * data.weight / data.rows;  -- whole rows
BEGIN
    goal.min_size := goal.min_size + CASE WHEN goal.min_size BETWEEN slack AND mean - 2 * slack THEN slack ELSE 0 END;
    goal.max_size := goal.max_size - CASE WHEN goal.max_size >= mean + 2 * slack THEN slack ELSE 0 END;
    RETURN goal;
END
$$;

-- The centroids, moved by a trifle that still opens margins far over the gap. On a grid, whole lines of rows can be
-- tied between two of them.
CREATE OR REPLACE FUNCTION pgfcm._shaken(clustering pgfcm._clustering, gap float8, seed int) RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    reach CONSTANT float8 := 10 * sqrt(gap / pgfcm._d(clustering));
BEGIN
    FOR j IN 1..pgfcm._k(clustering) LOOP
        clustering.clusters[j].centroid := pgfcm._centroid(clustering.metric, ARRAY(
            SELECT c + reach * (pgfcm._random(seed, j, l::int) - 0.5)
            FROM unnest(clustering.clusters[j].centroid) WITH ORDINALITY AS coordinate (c, l)));
    END LOOP;
    RETURN clustering;
END
$$;

-- The clustering at prices under which every size is within the goal's bounds, and no row is so nearly tied that
-- rounding could move it. NULL if none are found. Heavy and equal rows cannot be split, so a cluster that stays out of
-- bounds aims further inside them, as far as the others leave room.
CREATE OR REPLACE FUNCTION pgfcm._settle_prices(clustering pgfcm._clustering, data pgfcm._data, goal pgfcm._goal)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_passes CONSTANT int := 40;
    patience CONSTANT int := 6;  -- passes before ties are suspected
    k CONSTANT int := pgfcm._k(clustering);
    aim CONSTANT pgfcm._goal := pgfcm._aim_inside(goal, data, k);
    lows float8[] := array_fill(aim.min_size, ARRAY[k]);
    highs float8[] := array_fill(aim.max_size, ARRAY[k]);
    bundles pgfcm._bundles;
    size float8;
BEGIN
    FOR pass IN 1..most_passes LOOP
        IF pass = patience THEN
            clustering := pgfcm._shaken(clustering, bundles.gap, data.seed);
        END IF;
        bundles := pgfcm._bundle(clustering, data);
        IF goal.min_size <= ALL (bundles.sizes) AND goal.max_size >= ALL (bundles.sizes)
           AND bundles.margin > bundles.gap / 10 THEN
            RETURN clustering;
        END IF;
        FOR j IN 1..k LOOP
            size := bundles.sizes[j];
            IF size > goal.max_size THEN
                highs[j] := highs[j] - least(size - goal.max_size, highs[j] - lows[j],
                                             (SELECT sum(high) FROM unnest(highs) AS high) - bundles.weight);
            ELSIF size < goal.min_size THEN
                lows[j] := lows[j] + least(goal.min_size - size, highs[j] - lows[j],
                                           bundles.weight - (SELECT sum(low) FROM unnest(lows) AS low));
            END IF;
        END LOOP;
        clustering := pgfcm._at_prices(clustering, (pgfcm._deal_out(bundles, clustering, lows, highs)).prices);
    END LOOP;
    RETURN NULL;
END
$$;
