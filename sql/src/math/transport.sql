-- The transportation problem, by successive shortest paths: loads go to k places at the least cost, and each place gets
-- a total within its bounds. The answer is a price for each place, under which every load is where it is cheapest.
--
-- An extra node, k + 1, has the price 0 and takes each place's quota. A place with a positive price has its upper bound
-- as its quota, and one with a negative price its lower. exits[a][b] is the least cost of a move from a to b.

-- Dijkstra's shortest path, under the prices, to the nearest node that is short of its quota. It gives the path from
-- that node back, or NULL if there is none, and the prices under which each of its steps costs nothing.
CREATE OR REPLACE FUNCTION pgfcm._cheapest_path(
    exits float8[], shortfalls boolean[], start int, INOUT prices float8[], OUT path int[])
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    nodes CONSTANT int := cardinality(prices);
    lengths float8[] := array_fill('Infinity'::float8, ARRAY[nodes]);
    previous int[] := array_fill(0, ARRAY[nodes]);
    unseen int[] := array_remove(ARRAY(SELECT generate_series(1, nodes)), start);
    seen int[];
    a int := start;
    b int;
    nearest int;
    shortest float8;
    so_far float8;
BEGIN
    lengths[start] := 0;
    WHILE NOT shortfalls[a] LOOP
        seen := seen || a;
        so_far := lengths[a] - prices[a];
        shortest := 'Infinity';
        FOREACH b IN ARRAY unseen LOOP
            IF so_far + exits[a][b] + prices[b] < lengths[b] THEN
                lengths[b] := so_far + exits[a][b] + prices[b];
                previous[b] := a;
            END IF;
            IF lengths[b] < shortest THEN
                shortest := lengths[b];
                nearest := b;
            END IF;
        END LOOP;
        IF shortest = 'Infinity' THEN
            RETURN;
        END IF;
        a := nearest;
        unseen := array_remove(unseen, a);
    END LOOP;
    FOREACH b IN ARRAY seen LOOP
        prices[b] := prices[b] + shortest - lengths[b];
    END LOOP;
    WHILE a > 0 LOOP
        path := path || a;
        a := previous[a];
    END LOOP;
END
$$;

-- The solution leaves loads tied between places, and some of them split. This moves the prices by a hair, so that each
-- such load is cheaper by gap where most of it is. flows[leavers[a][b]] is the load behind exits[a][b], by place.
CREATE OR REPLACE FUNCTION pgfcm._break_ties(
    prices float8[], exits float8[], leavers int[], flows float8[], gap float8)
RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    k CONSTANT int := cardinality(prices);
    ties CONSTANT int[] := ARRAY(
        SELECT ARRAY[a, b] FROM generate_series(1, k) AS a, generate_series(1, k) AS b
        WHERE CASE WHEN a <> b AND exits[a][b] + prices[b] - prices[a] < k * gap
                   THEN a = (SELECT j FROM generate_series(1, k) AS j
                             ORDER BY flows[leavers[a][b]][j] DESC, j LIMIT 1) END);
    before float8[];
    tie int[];
BEGIN
    FOR sweep IN 1..k LOOP
        EXIT WHEN prices = before OR ties = '{}';
        before := prices;
        FOREACH tie SLICE 1 IN ARRAY ties LOOP
            prices[tie[2]] := greatest(prices[tie[2]], prices[tie[1]] - exits[tie[1]][tie[2]] + gap);
        END LOOP;
    END LOOP;
    RETURN prices;
END
$$;

-- Load i weighs weights[i] and costs costs[i][j] a unit at place j. Under the given prices, it is at places[i]. Under
-- the new ones, flows[i][j] of it are at j.
CREATE OR REPLACE FUNCTION pgfcm._transport(
    weights float8[], costs float8[], places int[], lows float8[], highs float8[], gap float8,
    INOUT prices float8[], OUT flows float8[])
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    k CONSTANT int := cardinality(prices);
    n CONSTANT int := cardinality(weights);
    sink CONSTANT int := k + 1;
    crumb CONSTANT float8 := 1e-12 * (SELECT sum(weight) FROM unnest(weights) AS weight);
    members int[] := array_fill(0, ARRAY[k, n]);  -- the loads that have been at each place
    counts int[] := array_fill(0, ARRAY[k]);
    is_listed boolean[] := array_fill(false, ARRAY[n, k]);
    exits float8[] := array_fill('Infinity'::float8, ARRAY[sink, sink]);
    leavers int[] := array_fill(0, ARRAY[k, k]);
    excess float8[] := array_fill(0::float8, ARRAY[sink]);
    shortfalls boolean[];
    quotas float8[];
    arrivals int[] := ARRAY(SELECT ARRAY[i, place] FROM unnest(places) WITH ORDINALITY AS load (place, i));
    route record;
    path int[];
    amount float8;
    start int;
    a int;
    b int;
    i int;
    other int;
BEGIN
    flows := array_fill(0::float8, ARRAY[n, k]);
    FOR t IN 1..n LOOP
        flows[t][places[t]] := weights[t];
        excess[places[t]] := excess[places[t]] + weights[t];
    END LOOP;
    FOR j IN 1..k LOOP
        quotas[j] := CASE WHEN prices[j] > k * gap THEN highs[j]
                          WHEN prices[j] < -k * gap THEN lows[j]
                          ELSE least(greatest(excess[j], lows[j]), highs[j]) END;
        excess[j] := excess[j] - quotas[j];
        excess[sink] := excess[sink] - excess[j];
    END LOOP;
    prices[sink] := 0;

    FOR shipment IN 1..20 * (n + k) LOOP  -- far more than it takes
        -- A load that has arrived may be the cheapest way out.
        FOR t IN 1..coalesce(array_length(arrivals, 1), 0) LOOP
            i := arrivals[t][1];
            a := arrivals[t][2];
            IF NOT is_listed[i][a] THEN
                is_listed[i][a] := true;
                counts[a] := counts[a] + 1;
                members[a][counts[a]] := i;
            END IF;
            FOR j IN 1..k LOOP
                IF costs[i][j] - costs[i][a] < exits[a][j] THEN
                    exits[a][j] := costs[i][j] - costs[i][a];
                    leavers[a][j] := i;
                END IF;
            END LOOP;
        END LOOP;
        arrivals := '{}';

        start := sink;
        FOR j IN 1..k LOOP
            exits[j][sink] := CASE WHEN quotas[j] < highs[j] - crumb THEN 0 ELSE 'Infinity'::float8 END;
            exits[sink][j] := CASE WHEN quotas[j] > lows[j] + crumb THEN 0 ELSE 'Infinity'::float8 END;
            shortfalls[j] := excess[j] < -crumb;
            start := CASE WHEN excess[j] > excess[start] THEN j ELSE start END;
        END LOOP;
        shortfalls[sink] := excess[sink] < -crumb;
        EXIT WHEN excess[start] <= crumb;
        route := pgfcm._cheapest_path(exits, shortfalls, start, prices);
        EXIT WHEN route.path IS NULL;
        path := route.path;
        prices := route.prices;

        amount := least(excess[start], -excess[path[1]]);
        FOR t IN 2..cardinality(path) LOOP
            a := path[t];
            b := path[t - 1];
            amount := least(amount, CASE sink WHEN b THEN highs[a] - quotas[a]
                                              WHEN a THEN quotas[b] - lows[b]
                                              ELSE flows[leavers[a][b]][a] END);
        END LOOP;
        excess[start] := excess[start] - amount;
        excess[path[1]] := excess[path[1]] + amount;
        FOR t IN 2..cardinality(path) LOOP
            a := path[t];
            b := path[t - 1];
            IF b = sink THEN
                quotas[a] := quotas[a] + amount;
            ELSIF a = sink THEN
                quotas[b] := quotas[b] - amount;
            ELSE
                i := leavers[a][b];
                flows[i][a] := flows[i][a] - amount;
                flows[i][b] := flows[i][b] + amount;
                arrivals := arrivals || ARRAY[[i, b]];
                CONTINUE WHEN flows[i][a] > 0;
                -- The load has left, so others take its place as the cheapest way out.
                FOR j IN 1..k LOOP
                    CONTINUE WHEN leavers[a][j] <> i OR j = a;
                    exits[a][j] := 'Infinity';
                    FOR member IN 1..counts[a] LOOP  -- a slice would copy all members
                        other := members[a][member];
                        IF costs[other][j] - costs[other][a] < exits[a][j] AND flows[other][a] > 0 THEN
                            exits[a][j] := costs[other][j] - costs[other][a];
                            leavers[a][j] := other;
                        END IF;
                    END LOOP;
                END LOOP;
            END IF;
        END LOOP;
    END LOOP;
    -- What all prices have in common would only cost digits.
    prices := ARRAY(SELECT price - least(greatest(prices[sink], min(price) OVER ()), max(price) OVER ())
                    FROM unnest(prices[:k]) AS price);
    prices := pgfcm._break_ties(prices, exits, leavers, flows, gap);
END
$$;
