-- A shortcut for K-means on clusters that lie well apart. A tree of comparisons guesses a row's cluster. If the row is
-- less than half the way from there to any other centroid, it needs no other distance. The answer does not depend on
-- the guess: a poor one just saves nothing.

-- Divides some of the clusters at the widest gap between their centroids that leaves a fair share on each side.
-- Either side is NULL if they cannot be divided.
CREATE OR REPLACE FUNCTION pgfcm._split(
    centroids float8[], members int[], OUT axis int, OUT cut float8, OUT below int[], OUT above int[])
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    size CONSTANT int := cardinality(members);
BEGIN
    IF size > 1 THEN
        SELECT l, (c + before) / 2 INTO axis, cut
        FROM (SELECT l, centroids[j][l] AS c, lag(centroids[j][l]) OVER along AS before,
                     row_number() OVER along - 1 AS lefts
              FROM unnest(members) AS j, generate_subscripts(centroids, 2) AS l
              WINDOW along AS (PARTITION BY l ORDER BY centroids[j][l])) AS gaps
        WHERE c > before
        ORDER BY least(lefts, size - lefts) < size / 5, c - before DESC LIMIT 1;
        SELECT array_agg(j) FILTER (WHERE centroids[j][axis] < cut),
               array_agg(j) FILTER (WHERE centroids[j][axis] >= cut)
        INTO below, above
        FROM unnest(members) AS j;
    END IF;
END
$$;

-- The logistic curve that is closest to the normal distribution function.
CREATE OR REPLACE FUNCTION pgfcm._normal_share(z float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 1 / (1 + exp(least(greatest(-1.7 * z, -50), 50)));

-- A tree over some of the clusters, and about how many of their rows it misses, counted in clusters. Rows spread by
-- sigma along each axis. The tree is a template with %j$s for what cluster j gives.
--
--   CASE WHEN x2 < '0.4'::float8 THEN %1$s ELSE %2$s END
CREATE OR REPLACE FUNCTION pgfcm._guess_tree(
    centroids float8[], members int[], sigma float8, OUT tree text, OUT misses float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    split CONSTANT record := pgfcm._split(centroids, members);
    low record;
    high record;
BEGIN
    IF split.below IS NULL OR split.above IS NULL THEN
        tree := format('%%%s$s', members[1]);
        misses := cardinality(members) - 1;
        RETURN;
    END IF;
    low := pgfcm._guess_tree(centroids, split.below, sigma);
    high := pgfcm._guess_tree(centroids, split.above, sigma);
    tree := format('CASE WHEN x%s < %s THEN %s ELSE %s END',
                   split.axis, pgfcm._literal(split.cut), low.tree, high.tree);
    misses := low.misses + high.misses + (
        SELECT sum(pgfcm._normal_share(-abs(centroids[j][split.axis] - split.cut) / sigma)) FROM unnest(members) AS j);
END
$$;

-- The tree, each cluster's safe squared radius, and about what share of the rows those settle. It gives up on the tree
-- if that cannot be the wanted share.
CREATE OR REPLACE FUNCTION pgfcm._guess(
    clustering pgfcm._clustering, wanted float8, OUT tree text, OUT radii float8[], OUT settled float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(clustering);
    d CONSTANT int := pgfcm._d(clustering);
    variance CONSTANT float8 := 2.0 / 9 / d;  -- of the cube root of a squared distance (Wilson and Hilferty)
    apart CONSTANT float8[] := pgfcm._distances(clustering.clusters, clustering);
    guess record;
BEGIN
    radii := ARRAY(SELECT min(apart[j][t]) / 4 * (1 - 1e-4) FROM generate_series(1, k) AS j, generate_series(1, k) AS t
                   WHERE t <> j GROUP BY j ORDER BY j);
    SELECT avg(pgfcm._normal_share((cbrt(radius / clustering.spread) - 1 + variance) / sqrt(variance)))
    INTO settled FROM unnest(radii) AS radius;
    IF settled >= wanted THEN
        guess := pgfcm._guess_tree((SELECT array_agg(centroid) FROM unnest(clustering.clusters)),
                                   ARRAY(SELECT generate_series(1, k)), sqrt(clustering.spread / d));
        tree := guess.tree;
        settled := settled * (1 - guess.misses / k);
    END IF;
END
$$;

-- Arrays compare by their first elements, so the least {distance, cluster} names both.
CREATE OR REPLACE FUNCTION pgfcm._numbered(distances text[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN pgfcm._each('ARRAY[%s, ''%s'']', distances);

CREATE OR REPLACE FUNCTION pgfcm._winner_layer(rows pgfcm._rows, best text, j text) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    rows := pgfcm._layer(rows, ARRAY[format('abs(%s) AS best', best), format('%s AS j', j)]);
    rows.keep := rows.keep || '{best,j}'::text[];
    RETURN rows;
END
$$;

-- The layers up to j and best.
CREATE OR REPLACE FUNCTION pgfcm._nearest_by_guess(rows pgfcm._rows, plan pgfcm._plan, distances text[])
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    rows := pgfcm._layer(rows, ARRAY[
        format(plan.guess_tree, VARIADIC pgfcm._each('%s', cardinality(distances))) || ' AS guess',
        format(plan.guess_tree, VARIADIC distances) || ' AS near'], rows.inputs);
    rows := pgfcm._layer(rows, ARRAY[format('CASE WHEN near < (%s)[guess] THEN NULL ELSE least(%s) END AS found',
                                            pgfcm._literal(plan.guess_radii), pgfcm._list(pgfcm._numbered(distances)))],
                         '{guess,near}');
    RETURN pgfcm._winner_layer(rows, 'coalesce(found[1], near)', 'coalesce(found[2]::int, guess)');
END
$$;
