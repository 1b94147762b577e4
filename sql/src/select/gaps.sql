-- Whether neighboring clusters are really apart: the rows must thin out between them. Cutting up one cloud, or
-- noise, leaves no such gap, however well the indices rate the pieces.

-- The same clusters under one metric for all: the Euclidean one, or that of their pooled covariance.
CREATE OR REPLACE FUNCTION pgfcm._with_common_metric(clustering pgfcm._clustering) RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    pooled pgfcm._moments := clustering.moments[1];
    part pgfcm._moments;
    shape pgfcm._ellipsoid;
BEGIN
    IF NOT pgfcm._is_round(clustering) THEN
        FOREACH part IN ARRAY clustering.moments[2:] LOOP
            part.mean := pooled.mean;
            pooled := pgfcm._merge(pooled, 1, part);
        END LOOP;
        SELECT * INTO shape FROM pgfcm._ellipsoids(clustering, ARRAY[pooled]);
        FOR j IN 1..pgfcm._k(clustering) LOOP
            shape.centroid := clustering.clusters[j].centroid;
            clustering.clusters[j] := pgfcm._ellipsoid_cluster(shape, 1, 0);
        END LOOP;
    END IF;
    RETURN clustering;
END
$$;

-- A flag or a small count has a gap between any two of its values, which says nothing about the rows. So each such
-- value is spread evenly over its unit, unless the sample has no other kind of feature.
CREATE OR REPLACE FUNCTION pgfcm._dithered(sample pgfcm._data) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    few_values CONSTANT int := 10;
    features CONSTANT pgfcm._feature[] := (sample.space).features;
    points pgfcm._point[] := sample.points;
    counts int[];    -- the features that are flags or small counts
    units float8[];  -- a step of 1 in each of those, in engine units
    point pgfcm._point;
BEGIN
    SELECT array_agg(l), array_agg(features[l].factor) INTO counts, units
    FROM generate_subscripts(features, 1) AS l
    WHERE CASE WHEN features[l].element IS NULL THEN (
        SELECT count(*) <= few_values AND coalesce(abs(min(step) / features[l].factor - 1) < 1e-6, true)
        FROM (SELECT x[l] - lag(x[l]) OVER (ORDER BY x[l]) AS step FROM unnest(points) GROUP BY x[l]) AS steps) END;
    IF counts IS NULL OR cardinality(counts) = cardinality(features) THEN
        RETURN sample;
    END IF;
    FOR i IN 1..cardinality(points) LOOP
        point := points[i];
        FOR t IN 1..cardinality(counts) LOOP
            point.x[counts[t]] := point.x[counts[t]] + units[t] * (pgfcm._random(sample.seed, t, i) - 0.5);
        END LOOP;
        points[i] := point;
    END LOOP;
    RETURN pgfcm._in_memory(sample, points, sample.is_sample);
END
$$;

-- The shortest links {a, b} that join the given clusters, by Prim's algorithm.
CREATE OR REPLACE FUNCTION pgfcm._spanning_tree(apart float8[], clusters int[]) RETURNS TABLE (a int, b int)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    outside int[] := clusters[2:];
    nearest int[] := array_fill(clusters[1], ARRAY[array_length(apart, 1)]);  -- of those inside
    c int;
BEGIN
    WHILE outside <> '{}' LOOP
        SELECT nearest[j], j INTO a, b FROM unnest(outside) AS j ORDER BY apart[j][nearest[j]], j LIMIT 1;
        RETURN NEXT;
        outside := array_remove(outside, b);
        FOREACH c IN ARRAY outside LOOP
            IF apart[c][b] < apart[c][nearest[c]] THEN
                nearest[c] := b;
            END IF;
        END LOOP;
    END LOOP;
END
$$;

-- By how many standard deviations a count of rows in one stretch exceeds that in another, given their lengths:
-- the signed root of the likelihood ratio for equal densities.
CREATE OR REPLACE FUNCTION pgfcm._excess(peak float8, peak_length float8, gap float8, gap_length float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN sign(peak * gap_length - gap * peak_length) * sqrt(2 * abs(
           peak * ln((peak + 1e-9) / peak_length) + gap * ln((gap + 1e-9) / gap_length)
           - (peak + gap) * ln((peak + gap + 1e-9) / (peak_length + gap_length))));

-- The clearest gap in a histogram of 32 bins that has the two centroids after bins 8 and 24. A gap must be emptier
-- than the stretch around each of them.
CREATE OR REPLACE FUNCTION pgfcm._clearest_gap(bins float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    below CONSTANT float8[] := ARRAY(SELECT sum(count) OVER (ROWS UNBOUNDED PRECEDING) FROM unnest(bins) AS count);
BEGIN
    RETURN (
        SELECT max(least(left_side, right_side))
        FROM (SELECT max(pgfcm._excess(below[a] - below[8 - reach], a - 8 + reach, count, length)) AS left_side,
                     max(pgfcm._excess(below[24 + reach] - below[b], 24 + reach - b, count, length)) AS right_side
              FROM (SELECT start, length, below[start + length] - below[start] AS count
                    FROM (VALUES (14, 4), (11, 6), (13, 6), (15, 6), (12, 8), (10, 12)) AS stretch (start, length)
                   ) AS gap,
                   unnest('{1,2,4}'::int[]) AS reach,
                   LATERAL (SELECT least(8 + reach, start), greatest(24 - reach, start + length)) AS inner_ends (a, b)
              GROUP BY start, length) AS gaps);
END
$$;

-- For each link of the tree that joins the clusters, the evidence of a gap in the sample, in standard deviations.
-- A cluster of a few stray rows is left out. The sample's weights count rows. Enough rows would prove the
-- faintest dip, so a link counts as if its smaller cluster had at most most_rows.
--
-- The members of a and b are placed on the line through both centroids, at t = 0 for a's and t = 1 for b's. Only
-- those count that face the border between a and b: toward a corner even uniform noise would thin out.
CREATE OR REPLACE FUNCTION pgfcm._gaps(clustering pgfcm._clustering, data pgfcm._data) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(clustering);
    stray_rows CONSTANT float8 := 2.5;
    most_rows CONSTANT float8 := 250;
    common CONSTANT pgfcm._clustering := pgfcm._with_common_metric(clustering);
    whitened CONSTANT pgfcm._clustering := pgfcm._kmeans_at(common, ARRAY(
        SELECT pgfcm._round_cluster(coalesce(shift, centroid)) FROM unnest(common.clusters)));
    apart CONSTANT float8[] := pgfcm._distances(whitened.clusters, whitened);
    total CONSTANT float8 := pgfcm._weight_of(clustering.moments);
    sizes CONSTANT float8[] := ARRAY(SELECT weight / total * data.weight FROM unnest(clustering.moments));
    sizable CONSTANT int[] := ARRAY(SELECT j FROM generate_series(1, k) AS j WHERE sizes[j] > stray_rows);
    links CONSTANT int[] := ARRAY(SELECT ARRAY[a, b] FROM pgfcm._spanning_tree(apart, sizable));
BEGIN
    IF links = '{}' THEN
        RETURN '{}';
    END IF;
    RETURN pgfcm._ask_scores(NULL::float8[], data, common, '{w,cluster,qs}', format($sql$
        WITH links AS (
            SELECT (%1$L::int[])[link][1] AS a, (%1$L::int[])[link][2] AS b FROM generate_series(1, %2$s) AS link),
        members AS (
            -- A row has drawn its own centroid toward itself, which in many dimensions would open a gap.
            SELECT w, cluster AS j, qs AS q, qs[cluster] * ((size / greatest(size - least(w, 1), 1)) ^ 2 - 1) AS pull
            FROM scores, LATERAL (SELECT (%3$s)[cluster]) AS own (size)),
        placed AS (
            SELECT a, b, w, q, (q[a] - q[b]) / (2 * numbers[a][b]) AS offcenter,
                   0.5 + (q[a] - q[b] + CASE j WHEN a THEN pull ELSE -pull END) / (2 * numbers[a][b]) AS t
            FROM members JOIN (SELECT a, b, unnest(ARRAY[a, b]) AS j FROM links) AS ends USING (j)
            WHERE numbers[a][b] > 1e-30 OFFSET 0),
        counted AS (
            SELECT a, b, width_bucket(t, -0.5, 1.5, 32) AS bin, sum(w) AS count FROM placed
            WHERE least(%4$s) >= q[a] - 1e-4 * numbers[a][b] GROUP BY 1, 2, 3)
        SELECT array_agg(gap)
        FROM (SELECT pgfcm._clearest_gap(array_agg(coalesce(count, 0) ORDER BY bin))
                     * sqrt(least(1, %5$s / least((%3$s)[a], (%3$s)[b]))) AS gap
              FROM links CROSS JOIN generate_series(1, 32) AS bin LEFT JOIN counted USING (a, b, bin)
              GROUP BY a, b) AS gaps$sql$,
        links, array_length(links, 1), pgfcm._literal(sizes),
        -- The squared distance to each cluster after a move along the line to t = 1/2, less a term common to all.
        pgfcm._list(pgfcm._each('q[%1$s] - offcenter * (numbers[b][%1$s] - numbers[a][%1$s] - numbers[a][b])', k)),
        pgfcm._literal(most_rows)), apart);
END
$$;

-- Gaps show groups when one is beyond doubt: all of the clusters if every link has some gap, or else the parts between
-- the clear gaps. They are stark if no search through many trials would find such gaps by chance.
CREATE OR REPLACE FUNCTION pgfcm._groups_shown(
    gaps float8[], OUT weakest float8, OUT all_apart boolean, OUT shown int, OUT is_stark boolean)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    some_gap CONSTANT float8 := 2;
    clear_gap CONSTANT float8 := 3;
    beyond_doubt CONSTANT float8 := 3.5;
    stark_gap CONSTANT float8 := 6;
BEGIN
    SELECT min(gap), min(gap) >= some_gap,
           1 + CASE WHEN max(gap) < beyond_doubt THEN 0
                    WHEN min(gap) >= some_gap THEN count(*)
                    ELSE count(*) FILTER (WHERE gap >= clear_gap) END,
           min(gap) FILTER (WHERE gap >= clear_gap) >= stark_gap
    INTO weakest, all_apart, shown, is_stark FROM unnest(gaps) AS gap;
END
$$;
