-- Choosing k for rows that form a continuum. Every k cuts it somewhere, so the best is one whose cuts do not depend on
-- which rows happen to be there, and whose segments are of some use.

-- The adjusted Rand index of two labelings of the points.
CREATE OR REPLACE FUNCTION pgfcm._rand_index(points pgfcm._point[], labels int[], others int[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (pgfcm._agreement(ARRAY(SELECT ARRAY[labels[i], others[i], sum(w), count(*)] FROM unnest(points)
                                   GROUP BY labels[i], others[i]))).ari;
END
$$;

-- K-means is fitted on random halves of the data, and each fit places all of it. The result is the mean agreement of
-- two such fits, and the mean share of their smallest and their largest segment.
CREATE OR REPLACE FUNCTION pgfcm._try_segments(
    clustering pgfcm._clustering, k int, data pgfcm._data, halves pgfcm._data[],
    OUT smallest float8, OUT largest float8, OUT steadiness float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    points CONSTANT pgfcm._point[] := data.points;
    total CONSTANT float8 := pgfcm._total_weight(points);
    half pgfcm._data;
    labels int[];
    earlier int[];
    labelings int[];  -- a row for each half
    agreements float8[];
BEGIN
    FOREACH half IN ARRAY halves LOOP
        labels := pgfcm._ask_scores(NULL::int[], data, pgfcm._seed(clustering, k, half), '{i,cluster}',
                                    'SELECT array_agg(cluster ORDER BY i) FROM scores', usage => 'repeated');
        IF labelings IS NOT NULL THEN
            FOREACH earlier SLICE 1 IN ARRAY labelings LOOP
                agreements := agreements || pgfcm._rand_index(points, labels, earlier);
            END LOOP;
        END IF;
        labelings := labelings || ARRAY[labels];
    END LOOP;
    steadiness := (SELECT avg(agreement) FROM unnest(agreements) AS agreement);
    SELECT avg(low), avg(high) INTO smallest, largest
    FROM (SELECT CASE count(*) WHEN k THEN min(share) ELSE 0 END AS low, max(share) AS high
          FROM (SELECT h, sum(w) / total AS share FROM generate_subscripts(labelings, 1) AS h, unnest(points)
                GROUP BY h, labelings[h][i]) AS segments
          GROUP BY h) AS fits;
END
$$;

-- A row for each k. Two segments only halve the rows along their longest axis, so a useful split has more, and none is
-- a sliver or nearly all. The fewest useful segments that are about as steady as any are chosen, or else k_min.
CREATE OR REPLACE FUNCTION pgfcm._ranked_segments(
    clustering pgfcm._clustering, sample pgfcm._data, k_min int, k_max int)
RETURNS TABLE (k int, smallest float8, largest float8, steadiness float8, useful boolean, chosen boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fits CONSTANT int := 4;
    least_share CONSTANT float8 := 0.05;
    most_share CONSTANT float8 := 0.75;
    noise CONSTANT float8 := 0.15;  -- two steadinesses may differ this much by chance
    data CONSTANT pgfcm._data := pgfcm._trial_data(sample, k_max);
    size CONSTANT int := pgfcm._size(data);
    reseeded pgfcm._data := data;
    halves pgfcm._data[];
BEGIN
    PERFORM pgfcm._require_distinct(k_min, size);
    FOR h IN 1..fits LOOP
        reseeded.seed := hashint4(reseeded.seed);
        halves[h] := pgfcm._as_evidence(pgfcm._thinned(reseeded, greatest(size / 2, k_max)));
    END LOOP;
    RETURN QUERY
    SELECT t.k, t.smallest, t.largest, t.steadiness, t.useful,
           t.k = coalesce(min(t.k) FILTER (WHERE t.useful AND t.steadiness >= t.best - noise) OVER (), k_min)
    FROM (SELECT count AS k, tried.*, judged.useful, max(tried.steadiness) FILTER (WHERE judged.useful) OVER () AS best
          FROM generate_series(k_min, least(k_max, size)) AS count,
               pgfcm._try_segments(clustering, count, data, halves) AS tried,
               LATERAL (SELECT count > 2 AND tried.smallest >= least_share AND tried.largest <= most_share)
                   AS judged (useful)) AS t
    ORDER BY t.k;
END
$$;
