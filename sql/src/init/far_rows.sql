-- Rare clusters and heavy tails. The sample holds none of their rows, or a few that count for too much.

-- The seeds that the sample has too few rows for: under four, or a fifth of an equal share.
CREATE OR REPLACE FUNCTION pgfcm._rare_seeds(seeds pgfcm._clustering, sample pgfcm._data) RETURNS int[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    enough CONSTANT float8 := least(4 / pgfcm._size(sample), 0.2 / pgfcm._k(seeds)) * sample.weight;
BEGIN
    RETURN ARRAY(SELECT ordinality FROM unnest(seeds.moments) WITH ORDINALITY WHERE weight <= enough);
END
$$;

-- The squared distance far_q beyond which a row counts as far, judged by the sample's rows in all but the rare seeds.
-- far_error is the sum of w * q over those of them that lie beyond it.
CREATE OR REPLACE FUNCTION pgfcm._far_border(
    seeds pgfcm._clustering, sample pgfcm._data, OUT far_q float8, OUT far_error float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    figures CONSTANT float8[] := pgfcm._ask_scores(NULL::float8[], sample, seeds, '{w,cluster,q}', format($sql$
        WITH usual AS MATERIALIZED (SELECT w, q FROM scores WHERE cluster <> ALL (%L::int[])),
             border AS MATERIALIZED (
                 SELECT greatest(q[2] + 2 * (q[2] - q[1]), 1e-12)
                 FROM (SELECT percentile_disc('{0.5,0.995}'::float8[]) WITHIN GROUP (ORDER BY q) FROM usual) AS p (q))
        SELECT ARRAY[(TABLE border), coalesce(sum(w * q) FILTER (WHERE q > (TABLE border)), 0) / sum(w)]
        FROM usual$sql$,
        pgfcm._rare_seeds(seeds, sample)), usage => 'repeated');
BEGIN
    far_q := figures[1];
    far_error := figures[2] * sample.weight;
END
$$;

-- The sample with far and rare rows from the whole table in place of its own, each at its true weight. Where there are
-- too many, a row's chance is its share of the error plus its share of its cluster (sensitivity sampling).
CREATE OR REPLACE FUNCTION pgfcm._with_far_rows(sample pgfcm._data, data pgfcm._data, seeds pgfcm._clustering)
RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    border CONSTANT record := pgfcm._far_border(seeds, sample);
    is_far CONSTANT text := format('(q > %s OR cluster = ANY (%L::int[]))', pgfcm._literal(border.far_q),
                                   pgfcm._rare_seeds(seeds, sample));
    -- As a squared distance: what a row of each cluster would have if all clusters had the same error.
    shares CONSTANT float8[] := ARRAY(
        SELECT greatest(seeds.spread, 1e-12) * data.weight / pgfcm._k(seeds) / greatest(weight, data.weight / data.rows)
        FROM unnest(seeds.moments));
    near CONSTANT pgfcm._point[] := pgfcm._ask_scores(NULL::pgfcm._point[], sample, seeds, '{x,w,cluster,q}', format(
        'SELECT array_agg(ROW(0, w * %s, x)::pgfcm._point) FROM scores WHERE NOT %s',
        pgfcm._literal(sample.weight / pgfcm._total_weight(sample.points)), is_far));
    far CONSTANT pgfcm._point[] := pgfcm._ask_scores(
        NULL::pgfcm._point[], data, seeds, '{x,w,cluster,q}',
        pgfcm._draw_sql('SELECT * FROM scores WHERE ' || is_far, (pgfcm._size(sample) / 3)::int, data.seed,
                        importance => format('q + (%s)[cluster]', pgfcm._literal(shares))));
BEGIN
    RETURN pgfcm._in_memory(
        sample,
        ARRAY(SELECT ROW(row_number() OVER (ORDER BY x), max(w), x)::pgfcm._point
              FROM unnest(near || far) GROUP BY x ORDER BY x),
        is_sample => true);
END
$$;

-- Such a sample, and seeds for it. Where the far rows hold much of the error, the tail is heavy: the seeds start
-- afresh, and show which rows to look for next.
CREATE OR REPLACE FUNCTION pgfcm._look_far(INOUT seeds pgfcm._clustering, data pgfcm._data, INOUT sample pgfcm._data)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    uniform CONSTANT pgfcm._data := sample;
    heavy CONSTANT float8 := 1.2;     -- times the spread before
    noticeable CONSTANT float8 := 1.01;
    mended pgfcm._clustering;
    fresh pgfcm._clustering;
    is_heavy boolean;
BEGIN
    FOR round IN 1..3 LOOP
        sample := pgfcm._with_far_rows(uniform, data, seeds);
        mended := pgfcm._polish(seeds, pgfcm._for_starts(sample));
        is_heavy := mended.spread > heavy * seeds.spread;
        fresh := CASE WHEN is_heavy THEN pgfcm._seed(seeds, pgfcm._k(seeds), sample) END;
        IF NOT is_heavy AND (round > 1 OR mended.spread > noticeable * seeds.spread) THEN
            mended := pgfcm._swap(mended, pgfcm._for_starts(sample));
        END IF;
        seeds := CASE WHEN fresh.spread < mended.spread THEN fresh ELSE mended END;
        sample.has_heavy_tail := is_heavy OR round > 1;
        EXIT WHEN NOT is_heavy;
    END LOOP;
END
$$;
