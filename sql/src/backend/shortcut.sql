-- A shortcut for clusters that lie well apart. A tree of comparisons guesses a row's cluster, and the distance to
-- that one rules most others out. The answer does not depend on the guess: a poor one just rules nothing out.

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

-- A tree over some of the clusters, as a template with %j$s for cluster j, and about how many of those
-- clusters' rows it misses, counted in clusters. Rows spread by sigma along each axis.
--
--   CASE WHEN x2 < '0.4'::float8 THEN %1$s ELSE %2$s END
CREATE OR REPLACE FUNCTION pgfcm._guess_tree(
    x text[], centroids float8[], members int[], sigma float8, OUT tree text, OUT misses float8)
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
    low := pgfcm._guess_tree(x, centroids, split.below, sigma);
    high := pgfcm._guess_tree(x, centroids, split.above, sigma);
    tree := format('CASE WHEN %s < %s THEN %s ELSE %s END', x[split.axis], pgfcm._literal(split.cut), low.tree,
                   high.tree);
    misses := low.misses + high.misses + (
        SELECT sum(1 / (1 + exp(least(1.7 * abs(centroids[j][split.axis] - split.cut) / sigma, 50))))
        FROM unnest(members) AS j);
END
$$;

-- Adds the columns guess and near, which is the guessed cluster's term; NULL if the tree would miss too many rows.
CREATE OR REPLACE FUNCTION pgfcm._guess(
    rows pgfcm._rows, model pgfcm._model, terms text[], needs text[], sigma float8, affordable_misses float8)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := cardinality(model.clusters);
    guess record;
BEGIN
    IF affordable_misses <= 0 THEN
        RETURN NULL;
    END IF;
    guess := pgfcm._guess_tree(rows.x, (SELECT array_agg(centroid) FROM unnest(model.clusters)),
                               ARRAY(SELECT generate_series(1, k)), sigma);
    RETURN CASE WHEN guess.misses / k < affordable_misses THEN pgfcm._layer(
        rows, ARRAY[format('%s AS guess', format(guess.tree, VARIADIC pgfcm._each('%s', k))),
                    format('%s AS near', format(guess.tree, VARIADIC terms))], needs) END;
END
$$;

-- Roughly the share of a cluster's rows within a squared radius, given as a multiple of their mean squared
-- distance (Wilson and Hilferty's approximation).
CREATE OR REPLACE FUNCTION pgfcm._share_within(multiple float8, d int) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 1 / (1 + exp(least(greatest(-1.7 * (cbrt(multiple) - 1 + 2.0 / 9 / d) / sqrt(2.0 / 9 / d), -50), 50)));

-- Arrays compare by their first elements, so the least {distance, cluster} names both.
CREATE OR REPLACE FUNCTION pgfcm._numbered(terms text[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN pgfcm._each('ARRAY[%s, ''%s'']', terms);

CREATE OR REPLACE FUNCTION pgfcm._winner_layer(rows pgfcm._rows, best text, j text) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    rows := pgfcm._layer(rows, ARRAY[format('abs(%s) AS best', best), format('%s AS j', j)]);
    rows.keep := rows.keep || '{best,j}'::text[];
    RETURN rows;
END
$$;

-- For K-means: the layers up to j and best, or NULL where the shortcut would not pay. A row that is less than
-- half the way from its guess to any other centroid needs no other distance.
CREATE OR REPLACE FUNCTION pgfcm._nearest_by_guess(rows pgfcm._rows, model pgfcm._model, terms text[], needs text[])
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := cardinality(model.clusters);
    d CONSTANT int := cardinality(rows.x);
    spread CONSTANT float8 := model.objective / model.weight;
    apart float8[];
    radii float8[];
BEGIN
    IF (spread > 0 AND rows.size * k >= 200000 AND k < least(rows.size / 100, 300)) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    apart := pgfcm._distance_table(model, model.clusters);
    radii := ARRAY(SELECT min(apart[j][t]) / 4 * (1 - 1e-6) FROM generate_series(1, k) AS j, generate_series(1, k) AS t
                   WHERE t <> j GROUP BY j ORDER BY j);
    rows := pgfcm._guess(rows, model, terms, needs, sqrt(spread / d),
                         1 - 0.5 / (SELECT avg(pgfcm._share_within(radius / spread, d)) FROM unnest(radii) AS radius));
    IF rows.sql IS NULL THEN
        RETURN NULL;
    END IF;
    rows := pgfcm._layer(rows, ARRAY[format('CASE WHEN near < (%s)[guess] THEN NULL ELSE least(%s) END AS found',
                                            pgfcm._literal(radii), pgfcm._list(pgfcm._numbered(terms)))],
                         '{guess,near}');
    RETURN pgfcm._winner_layer(rows, 'coalesce(found[1], near)', 'coalesce(found[2]::int, guess)');
END
$$;

-- For Gaussian ellipsoids: the layer of distances, or NULL where the shortcut would not pay. A Mahalanobis distance
-- is at least the Euclidean one over the ellipsoid's longest axis. Where even that leaves a cluster a membership
-- under 1e-12 of the guess's, its distance is given as 1e100, and its membership becomes 0.
CREATE OR REPLACE FUNCTION pgfcm._distances_by_guess(rows pgfcm._rows, model pgfcm._model, terms text[])
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := cardinality(model.clusters);
    d CONSTANT int := cardinality(rows.x);
    margin CONSTANT float8 := CASE model.rule WHEN 'nearest' THEN 1e-6 ELSE 27.7 / pgfcm._sharpness(model.m) END;
    gain CONSTANT float8 := model.clusters[1].gain;
    biases CONSTANT float8[] := ARRAY(SELECT bias FROM unnest(model.clusters));
    -- No variance along any direction exceeds the largest sum of a row of the covariance (Gershgorin).
    widths CONSTANT float8[] := ARRAY(
        SELECT (SELECT max(width) FROM (
                    SELECT sum(abs(covariance[greatest(t, l) * (greatest(t, l) - 1) / 2 + least(t, l)]))
                    FROM generate_series(1, d) AS t, generate_series(1, d) AS l GROUP BY t) AS sums (width))
        FROM unnest(model.clusters));
    ruled_out float8;
BEGIN
    SELECT avg(((pgfcm._distance(model.clusters[j].centroid, model.clusters[t].centroid, NULL) / widths[t] - d) * gain
                > margin + biases[j] - biases[t])::int)
    INTO ruled_out
    FROM generate_series(1, k) AS j, generate_series(1, k) AS t;
    rows := pgfcm._guess(pgfcm._norm_layer(rows), model, terms, rows.x || 'xx'::text,
                         sqrt((SELECT avg(width) FROM unnest(widths) AS width)), ruled_out - 3.0 / d);
    IF rows.sql IS NULL THEN
        RETURN NULL;
    END IF;
    rows := pgfcm._layer(rows, ARRAY[format(
                             'CASE WHEN near < ''1e90'' THEN near + (%s)[guess] END AS bar', pgfcm._literal(
                                         ARRAY(SELECT (bias + margin) / gain FROM unnest(biases) AS bias)))],
                         rows.x || '{xx,guess,near}'::text[]);
    FOR j IN 1..k LOOP
        terms[j] := format('CASE WHEN guess = %s THEN near WHEN %s * %s + %s > bar THEN ''1e100'' ELSE %s END AS q%1$s',
                           j, pgfcm._distance_sql(rows, pgfcm._round(model.clusters[j].centroid), j, true, false),
                           pgfcm._literal(1 / widths[j]), pgfcm._literal(biases[j] / gain), terms[j]);
    END LOOP;
    RETURN pgfcm._layer(rows, terms);
END
$$;
