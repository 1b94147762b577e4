-- The histograms that a model keeps of the rows that it was fitted on. They come from the sample in memory. Whoever may
-- read the model may read them, so no cut is one row's value, and none sets a few rows apart.

-- The features that get a histogram, with a category's last indicator. Of a long array they are evenly spaced elements,
-- which do for an embedding what random projections would.
CREATE OR REPLACE FUNCTION pgfcm._watched(features pgfcm._feature[]) RETURNS TABLE (first int, last int, slot int)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_elements CONSTANT int := 32;
BEGIN
    RETURN QUERY
    SELECT (start + i * length / count)::int, CASE WHEN is_category THEN start + length - 1 END::int, columns.slot
    FROM (SELECT f.slot, min(ordinality) AS start, count(*) AS length, min(kind) = 'category' AS is_category
          FROM unnest(features) WITH ORDINALITY AS f GROUP BY f.slot) AS columns,
         LATERAL (SELECT CASE WHEN is_category THEN 1 ELSE least(length, most_elements) END) AS watched (count),
         generate_series(0, count - 1) AS i
    ORDER BY 1;
END
$$;

-- Cuts for some sorted values: the mean of each tenth of them, and fences beyond those. A value that fills a tenth, as
-- zero often does, gets a narrow bucket of its own.
CREATE OR REPLACE FUNCTION pgfcm._cuts(sorted float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    fewest_averaged CONSTANT int := 10;
    fences CONSTANT float8[] := '{1,10}';  -- times the distance between the outer means
    n CONSTANT int := coalesce(cardinality(sorted), 0);
    parts CONSTANT int := least(n / fewest_averaged, 10);
    means float8[];
    common float8[];
    extent float8;
BEGIN
    SELECT array_agg(CASE WHEN low = high THEN low ELSE mean END ORDER BY part),
           array_agg(low) FILTER (WHERE low = high)
    INTO means, common
    FROM (SELECT (place - 1) * parts / n AS part, min(x) AS low, max(x) AS high, sum(x) / count(*) AS mean
          FROM unnest(sorted) WITH ORDINALITY AS value (x, place) WHERE parts > 0 GROUP BY 1) AS tenths;
    extent := coalesce(nullif(means[parts] - means[1], 0), nullif(abs(means[1]), 0), 1e-20);
    RETURN ARRAY(SELECT x FROM unnest(means) AS x WHERE (x = ANY (common)) IS NOT TRUE
                 UNION SELECT x + side * extent / 1e6 FROM unnest(common) AS x, unnest('{-1,1}'::int[]) AS side
                 UNION SELECT unnest(ARRAY[means[1] - fence * extent, means[parts] + fence * extent])
                       FROM unnest(fences) AS fence WHERE parts > 0
                 ORDER BY 1);
END
$$;

-- A histogram from its buckets' rows and weights, without the cuts that have only a few rows on one side.
CREATE OR REPLACE FUNCTION pgfcm._histogram_of(
    feature int, cuts float8[], rows float8[], weights float8[], missing float8)
RETURNS pgfcm._histogram
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    few CONSTANT int := 4;
    all_rows CONSTANT float8 := (SELECT sum(count) FROM unnest(rows) AS count);
    total CONSTANT float8 := (SELECT greatest(sum(weight), 1e-100) FROM unnest(weights) AS weight);
    kept float8[] := CASE WHEN cuts IS NOT NULL THEN '{}'::float8[] END;
    shares float8[];
    share float8 := 0;
    below float8 := 0;
BEGIN
    FOR b IN 1..cardinality(weights) LOOP
        share := share + weights[b] / total;
        below := below + rows[b];
        IF cuts[b] IS NOT NULL THEN
            CONTINUE WHEN least(below, all_rows - below) BETWEEN 1 AND few;
            kept := kept || cuts[b];
        END IF;
        shares := shares || share;
        share := 0;
    END LOOP;
    RETURN ROW(feature, kept, shares, missing);
END
$$;

-- Raw points with their longitudes, if they are places, counted around the middle of all places.
CREATE OR REPLACE FUNCTION pgfcm._with_longitudes_near(points pgfcm._point[], space pgfcm._space)
RETURNS pgfcm._point[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    lon CONSTANT int := pgfcm._longitude_feature(space.metric, space.features);
BEGIN
    IF lon IS NULL THEN
        RETURN points;
    END IF;
    RETURN ARRAY(
        SELECT ROW(i, w, x[:lon - 1] || pgfcm._longitude_near(x[lon], space.features[lon].mean) || x[lon + 1:])
               ::pgfcm._point
        FROM unnest(points));
END
$$;

-- From a fit's sample in source units, and the space that the fit chose.
CREATE OR REPLACE FUNCTION pgfcm._baseline_of(raw pgfcm._data, space pgfcm._space) RETURNS pgfcm._baseline
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_draws CONSTANT int := 200;  -- cuts need not be exact quantiles
    points CONSTANT pgfcm._point[] := pgfcm._with_longitudes_near(raw.points, space);
    -- Without weights, a point's w is the number of its rows.
    is_weighted CONSTANT boolean := (raw.space).weight_column IS NOT NULL;
    ends CONSTANT float8[] := ARRAY(
        SELECT sum(CASE WHEN is_weighted THEN 1 ELSE w END) OVER (ROWS UNBOUNDED PRECEDING) FROM unnest(points));
    rows CONSTANT float8 := ends[cardinality(ends)];
    draws CONSTANT int := least(rows, most_draws);
    drawn CONSTANT pgfcm._point[] := ARRAY(
        SELECT points[1 + width_bucket((draw - 0.5) * rows / draws, ends)] FROM generate_series(1, draws) AS draw);
    baseline pgfcm._baseline;
BEGIN
    baseline.all_rows := raw.all_rows;
    baseline.sample_rows := CASE WHEN is_weighted THEN (SELECT sum(w) ^ 2 / sum(w * w) FROM unnest(points))
                                 WHEN raw.is_sample THEN cardinality(points) ELSE raw.rows END;
    baseline.bias := coalesce(raw.bias, 0);
    WITH sample AS MATERIALIZED (SELECT w, x FROM unnest(points))
    SELECT array_agg(pgfcm._histogram_of(first, cuts, counts, weights, raw.missing_shares[slot]) ORDER BY first)
    INTO baseline.histograms
    FROM pgfcm._watched((raw.space).features),
         LATERAL (
             SELECT CASE WHEN last IS NULL
                         THEN pgfcm._cuts(ARRAY(SELECT x[first] FROM unnest(drawn) WHERE x[first] * 0 = 0 ORDER BY 1))
                    END AS cuts
             OFFSET 0) AS cut,
         LATERAL (
             SELECT array_agg(coalesce(CASE WHEN is_weighted THEN count ELSE weight END, 0) ORDER BY bucket) AS counts,
                    array_agg(coalesce(weight, 0) ORDER BY bucket) AS weights
             FROM generate_series(1, 1 + coalesce(cardinality(cuts), last - first + 1)) AS bucket
             LEFT JOIN (SELECT CASE WHEN last IS NULL THEN 1 + width_bucket(x[first], cuts)
                                    ELSE array_position(x[first:last], 1) END AS bucket,
                               count(*), sum(w) AS weight
                        FROM sample WHERE x[first] * 0 = 0 GROUP BY 1) AS counted USING (bucket)) AS buckets;
    RETURN baseline;
END
$$;
