-- A shortcut for Gaussian ellipsoids whose distances are needed in float8. Each distance first gets a cheap lower
-- bound. The cluster with the least bound on its cost is measured, and rules out those that cannot come near it.
--
--   bounds          the squared Euclidean distance over the ellipsoid's largest variance, for clusters that lie apart
--   float4_bounds   a little less than the distance in float4, for huge models that are too flat for float4 alone

-- No variance along any direction exceeds the largest sum of a row of the covariance (Gershgorin).
CREATE OR REPLACE FUNCTION pgfcm._widest(cluster pgfcm._cluster) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT max(width) FROM (
        SELECT sum(abs(cluster.covariance[greatest(t, l) * (greatest(t, l) - 1) / 2 + least(t, l)]))
        FROM generate_subscripts(cluster.centroid, 1) AS t, generate_subscripts(cluster.centroid, 1) AS l
        GROUP BY t) AS sums (width));
END
$$;

-- How much more than the best a cluster must cost to be ruled out. Its membership is then under 1e-12.
CREATE OR REPLACE FUNCTION pgfcm._ruling_margin(clustering pgfcm._clustering) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE (clustering).rule WHEN 'nearest' THEN 1e-6 ELSE ln(1e12::float8) / pgfcm._sharpness((clustering).m) END;

-- About what share of the distances the Euclidean bounds would save, judged by rows at up to ten of the centroids.
CREATE OR REPLACE FUNCTION pgfcm._share_ruled_out(clustering pgfcm._clustering) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT avg((other.bias + other.gain * pgfcm._distance(own.centroid, other.centroid, NULL) / widest
                        > own.bias + own.gain * pgfcm._d(clustering) + pgfcm._ruling_margin(clustering))::int)
            FROM (SELECT c.*, pgfcm._widest(c) AS widest FROM unnest(clustering.clusters) AS c OFFSET 0) AS other,
                 unnest(clustering.clusters[:10]) AS own);
END
$$;

-- Adds floor1..floork, the bounds on the costs.
CREATE OR REPLACE FUNCTION pgfcm._floor_layers(rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    inputs CONSTANT text[] := rows.inputs;
    clusters CONSTANT pgfcm._cluster[] := clustering.clusters;
    in_float4 CONSTANT boolean := plan.search = 'float4_bounds';
    slack CONSTANT float8 := 0.1;  -- covers an error of 0.1 in the root of a distance
    qs text[];
BEGIN
    plan.distances := CASE plan.distances WHEN 'expanded' THEN 'expanded' ELSE 'direct' END;
    IF in_float4 THEN
        plan.backend := 'vector';
        rows.keep := rows.keep || ARRAY(SELECT unnest(inputs) EXCEPT SELECT unnest(rows.keep));
        rows := pgfcm._pack(rows, plan, clustering, pgfcm._safe_bound(clustering));
        rows.inputs := '{v}';
    ELSE
        clustering := pgfcm._kmeans_at(clustering, clusters);
        rows := CASE plan.distances WHEN 'expanded' THEN pgfcm._with_squared_length(rows) ELSE rows END;
    END IF;
    qs := pgfcm._distances_sql(rows, plan, clustering.clusters);
    IF in_float4 THEN
        -- A row that is too far for float4 gets no bounds, and so all its distances.
        qs := pgfcm._each('CASE WHEN v IS NOT NULL THEN %s END', qs);
    END IF;
    RETURN pgfcm._layer(rows, ARRAY(
        SELECT format('%s + %s * %s AS floor%s', pgfcm._literal(c.bias - CASE WHEN in_float4 THEN slack ELSE 0 END),
                      pgfcm._literal(c.gain / CASE WHEN in_float4 THEN 1 + slack ELSE pgfcm._widest(clusters[j]) END),
                      qs[j], j)
        FROM unnest(clusters) WITH ORDINALITY AS c, CAST(ordinality AS int) AS j), inputs);
END
$$;

-- The layers that rule clusters out, and on top of them the given distances, which are infinite for those.
CREATE OR REPLACE FUNCTION pgfcm._bounded_distances(
    INOUT rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering, INOUT distances text[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    floors CONSTANT text[] := pgfcm._each('floor%s', pgfcm._k(clustering));
    carried CONSTANT text[] := rows.inputs || floors;
    -- A template for what the cluster with the least floor gives.
    first CONSTANT text := format('CASE least(%s) %s END', pgfcm._list(floors),
                                  array_to_string(pgfcm._each('WHEN %s THEN %%%s$s', floors), ' '));
    bar CONSTANT text := format(
        '(%s)[guess] + %s * near AS bar',
        pgfcm._literal(ARRAY(SELECT bias + pgfcm._ruling_margin(clustering) FROM unnest(clustering.clusters))),
        pgfcm._literal(clustering.clusters[1].gain));
BEGIN
    rows := pgfcm._layer(pgfcm._floor_layers(rows, plan, clustering), ARRAY[
        format(first, VARIADIC pgfcm._each('%s', cardinality(floors))) || ' AS guess',
        format(first, VARIADIC distances) || ' AS near'], carried);
    rows := pgfcm._layer(rows, ARRAY[bar], carried || '{guess,near}');
    distances := pgfcm._each('CASE WHEN floor%2$s > bar THEN ''Infinity'' WHEN guess = %2$s THEN near ELSE %1$s END',
                             distances);
END
$$;
