-- Whether neighboring clusters are really apart: the rows must thin out between them. Cutting up one cloud, or
-- noise, leaves no such gap, however well the indices rate the pieces.

-- The model with the same clusters under one metric for all: the Euclidean one, or that of their pooled covariance.
CREATE OR REPLACE FUNCTION pgfcm._with_common_metric(model pgfcm._model) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    pooled pgfcm._moments := model.moments[1];
    part pgfcm._moments;
    shape pgfcm._ellipsoid;
BEGIN
    IF model.covariance IS NOT NULL THEN
        FOREACH part IN ARRAY model.moments[2:] LOOP
            part.mean := pooled.mean;
            pooled := pgfcm._merge(pooled, 1, part);
        END LOOP;
        SELECT * INTO shape FROM pgfcm._ellipsoids(model, ARRAY[pooled]);
        FOR j IN 1..model.k LOOP
            shape.centroid := model.clusters[j].centroid;
            model.clusters[j] := pgfcm._priced(shape, 1, 0);
        END LOOP;
    END IF;
    RETURN model;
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
-- A cluster of a few stray rows is left out. The sample's weights count rows.
--
-- The members of a and b are placed on the line through both centroids, at t = 0 for a's and t = 1 for b's. Only
-- those count that face the border between a and b: toward a corner even uniform noise would thin out.
CREATE OR REPLACE FUNCTION pgfcm._gaps(model pgfcm._model, data pgfcm._data) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    judge CONSTANT pgfcm._model := pgfcm._with_common_metric(model);
    apart CONSTANT float8[] := pgfcm._apart(judge, ARRAY(
        SELECT pgfcm._round(coalesce(shift, centroid)) FROM unnest(judge.clusters)), data.vector_schema);
    total CONSTANT float8 := (SELECT sum(weight) FROM unnest(model.moments));
    sizes CONSTANT float8[] := ARRAY(SELECT weight / total * data.weight FROM unnest(model.moments));
    links CONSTANT int[] := ARRAY(SELECT ARRAY[a, b] FROM pgfcm._spanning_tree(
        apart, ARRAY(SELECT j FROM generate_series(1, model.k) AS j WHERE sizes[j] > 2.5)));
BEGIN
    IF links = '{}' THEN
        RETURN '{}';
    END IF;
    RETURN pgfcm._ask(NULL::float8[], data, 0, format($sql$
        WITH links AS (
            SELECT (%1$L::int[])[link][1] AS a, (%1$L::int[])[link][2] AS b FROM generate_series(1, %2$s) AS link),
        members AS (
            -- A row has drawn its own centroid toward itself, which in many dimensions would open a gap.
            SELECT w, j, q, q[j] * ((size / greatest(size - least(w, 1), 1)) ^ 2 - 1) AS pull
            FROM (SELECT w, q, array_position(q, best) AS j
                  FROM (SELECT w, ARRAY[%3$s] AS q, least(%3$s) AS best FROM %4$s OFFSET 0) AS rows OFFSET 0) AS rows,
                 LATERAL (SELECT (%5$s)[j]) AS own (size)),
        placed AS (
            SELECT a, b, w, q, (q[a] - q[b]) / (2 * $2[a][b]) AS offcenter,
                   0.5 + (q[a] - q[b] + CASE j WHEN a THEN pull ELSE -pull END) / (2 * $2[a][b]) AS t
            FROM members JOIN (SELECT a, b, unnest(ARRAY[a, b]) AS j FROM links) AS ends USING (j)
            WHERE $2[a][b] > 1e-30 OFFSET 0),
        counted AS (
            SELECT a, b, width_bucket(t, -0.5, 1.5, 32) AS bin, sum(w) AS count FROM placed
            WHERE least(%6$s) >= q[a] - 1e-9 * $2[a][b] GROUP BY 1, 2, 3)
        SELECT array_agg(gap)
        FROM (SELECT pgfcm._clearest_gap(array_agg(coalesce(count, 0) ORDER BY bin)) AS gap
              FROM links CROSS JOIN generate_series(1, 32) AS bin LEFT JOIN counted USING (a, b, bin)
              GROUP BY a, b) AS gaps$sql$,
        links, array_length(links, 1), pgfcm._list(pgfcm._each('q%s', model.k)),
        pgfcm._from(pgfcm._distances(pgfcm._sample_rows(judge, data.vector_schema), judge)), pgfcm._literal(sizes),
        -- The squared distance to each cluster after a move along the line to t = 1/2, less a term common to all.
        pgfcm._list(pgfcm._each('q[%1$s] - offcenter * ($2[b][%1$s] - $2[a][%1$s] - $2[a][b])', model.k))), apart);
END
$$;
