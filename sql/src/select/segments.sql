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
    -- Seeds are only near a solution, and how near would pass for unsteadiness.
    goal CONSTANT pgfcm._goal := pgfcm._goal_of('plain', 'relative', 2e-4, 20);
    half pgfcm._data;
    solution pgfcm._solution;
    labels int[];
    earlier int[];
    labelings int[];  -- a row for each half
    agreements float8[];
BEGIN
    FOREACH half IN ARRAY halves LOOP
        solution := pgfcm._iterate(pgfcm._seed(clustering, k, half), pgfcm._for_starts(half), goal);
        labels := pgfcm._ask_scores(NULL::int[], data, solution.next, '{i,cluster}',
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
-- a sliver or nearly all. The choice is the fewest useful segments that are steady, or about as steady as any; else
-- k_min. Without wants_all, the rows end where the choice is certain.
CREATE OR REPLACE FUNCTION pgfcm._ranked_segments(
    clustering pgfcm._clustering, sample pgfcm._data, k_min int, k_max int, wants_all boolean)
RETURNS TABLE (k int, smallest float8, largest float8, steadiness float8, useful boolean, chosen boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fits CONSTANT int := 5;
    fewest CONSTANT int := 3;
    least_share CONSTANT float8 := 0.05;
    most_share CONSTANT float8 := 0.75;
    steady CONSTANT float8 := 0.65;
    noise CONSTANT float8 := 0.15;  -- two steadinesses may differ this much by chance
    data CONSTANT pgfcm._data := pgfcm._trial_data(sample, k_max);
    size CONSTANT int := pgfcm._size(data);
    reseeded pgfcm._data := data;
    halves pgfcm._data[];
    split pgfcm._split;
    splits pgfcm._split[];
    enough float8;
BEGIN
    PERFORM pgfcm._require_distinct(k_min, size);
    FOR h IN 1..fits LOOP
        reseeded.seed := hashint4(reseeded.seed);
        halves[h] := pgfcm._as_evidence(pgfcm._thinned(reseeded, greatest(size / 2, k_max)));
    END LOOP;
    FOR count IN k_min..least(k_max, size) LOOP
        split := ROW(count, NULL, NULL, NULL, false);
        IF wants_all OR count >= fewest THEN
            SELECT count, tried.*, count >= fewest AND tried.smallest >= least_share AND tried.largest <= most_share
            INTO split FROM pgfcm._try_segments(clustering, count, data, halves) AS tried;
        END IF;
        splits := splits || split;
        EXIT WHEN split.useful AND split.steadiness >= steady AND NOT wants_all;
    END LOOP;
    enough := (SELECT least(steady, max(s.steadiness) - noise) FROM unnest(splits) AS s WHERE s.useful);
    RETURN QUERY
    SELECT s.*, s.k = coalesce(min(s.k) FILTER (WHERE s.useful AND s.steadiness >= enough) OVER (), k_min)
    FROM unnest(splits) AS s;
END
$$;
