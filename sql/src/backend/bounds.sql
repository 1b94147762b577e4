-- A shortcut for Gaussian ellipsoids whose distances are needed in float8. Each distance first gets a cheap lower
-- bound. The cluster with the least bound on its cost is measured, and rules out those that cannot come near it.
--
--   bounds          the squared Euclidean distance over the ellipsoid's largest variance, for clusters that lie apart
--   float4_bounds   a little less than the distance in float4, for huge models that are too flat for float4 alone

-- For each cluster, a variance that none along any direction exceeds: the largest sum of a row of its covariance
-- (Gershgorin).
CREATE OR REPLACE FUNCTION pgfcm._widest_variances(clustering pgfcm._clustering) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT (SELECT max(width) FROM (
        SELECT sum(abs(covariance[greatest(t, l) * (greatest(t, l) - 1) / 2 + least(t, l)]))
        FROM generate_subscripts(centroid, 1) AS t, generate_subscripts(centroid, 1) AS l
        GROUP BY t) AS sums (width)) FROM unnest(clustering.clusters));
END
$$;

-- How much more than the best a cluster must cost to be ruled out. Its membership is then under 1e-12.
CREATE OR REPLACE FUNCTION pgfcm._ruling_margin(clustering pgfcm._clustering) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE (clustering).rule WHEN 'nearest' THEN 1e-6 ELSE ln(1e12::float8) / pgfcm._sharpness((clustering).m) END;

-- About what share of the distances the Euclidean bounds would save, judged by rows at up to ten of the centroids.
CREATE OR REPLACE FUNCTION pgfcm._share_ruled_out(clustering pgfcm._clustering, widest float8[]) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT avg((other.bias + other.gain * pgfcm._distance(own.centroid, other.centroid, NULL)
                                     / widest[other.ordinality]
                        > own.bias + own.gain * pgfcm._d(clustering) + pgfcm._ruling_margin(clustering))::int)
            FROM unnest(clustering.clusters) WITH ORDINALITY AS other, unnest(clustering.clusters[:10]) AS own);
END
$$;

-- Adds floor1..floork, the bounds on the costs, from some squared distances qs: cluster j's own is at least
-- qs[j] / excesses[j], and slack is taken off each cost.
CREATE OR REPLACE FUNCTION pgfcm._floor_layer(
    rows pgfcm._rows, clusters pgfcm._cluster[], qs text[], excesses float8[], slack float8, carry text[])
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._layer(rows, ARRAY(
        SELECT format('%s + %s * %s AS floor%s', pgfcm._literal(clusters[j].bias - slack),
                      pgfcm._literal(clusters[j].gain / excesses[j]), qs[j], j)
        FROM generate_subscripts(clusters, 1) AS j), carry);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._euclidean_floors(rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    inputs CONSTANT text[] := rows.inputs;
    round CONSTANT pgfcm._clustering := pgfcm._kmeans_at(clustering, clustering.clusters);
BEGIN
    rows := CASE plan.distances WHEN 'expanded' THEN pgfcm._with_squared_length(rows) ELSE rows END;
    RETURN pgfcm._floor_layer(rows, clustering.clusters, pgfcm._distances_sql(rows, plan, round.clusters),
                              plan.widest_variances, 0, inputs);
END
$$;

-- A row that is too far for float4 gets no bounds, and so all its distances.
CREATE OR REPLACE FUNCTION pgfcm._float4_floors(rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    inputs CONSTANT text[] := rows.inputs;
    slack CONSTANT float8 := 0.1;  -- covers an error of 0.1 in the root of a distance
BEGIN
    plan.backend := 'vector';
    rows.keep := rows.keep || ARRAY(SELECT unnest(inputs) EXCEPT SELECT unnest(rows.keep));
    rows := pgfcm._pack(rows, plan, clustering, pgfcm._safe_bound(clustering));
    rows.inputs := '{v}';
    RETURN pgfcm._floor_layer(rows, clustering.clusters, pgfcm._distances_sql(rows, plan, clustering.clusters),
                              array_fill(1 + slack, ARRAY[pgfcm._k(clustering)]), slack, inputs);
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
    plan.distances := CASE plan.distances WHEN 'expanded' THEN 'expanded' ELSE 'direct' END;
    rows := CASE plan.search WHEN 'float4_bounds' THEN pgfcm._float4_floors(rows, plan, clustering)
                             ELSE pgfcm._euclidean_floors(rows, plan, clustering) END;
    rows := pgfcm._layer(rows, ARRAY[
        format(first, VARIADIC pgfcm._each('%s', cardinality(floors))) || ' AS guess',
        format(first, VARIADIC distances) || ' AS near'], carried);
    rows := pgfcm._layer(rows, ARRAY[bar], carried || '{guess,near}');
    distances := pgfcm._each('CASE WHEN floor%2$s > bar THEN ''Infinity'' WHEN guess = %2$s THEN near ELSE %1$s END',
                             distances);
END
$$;
