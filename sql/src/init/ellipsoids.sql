-- Starts for ellipsoids. The start decides their result, so several compete on a small sample.

-- A clustering after one update from the rows that are nearest to each of the seeds.
CREATE OR REPLACE FUNCTION pgfcm._from_seeds(clustering pgfcm._clustering, seeds pgfcm._clustering, data pgfcm._data)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    extras pgfcm._extras;
    pass pgfcm._pass;
    moments pgfcm._moments[];
BEGIN
    extras.scatter := clustering.covariance;
    IF pgfcm._size(data) < 2 * pgfcm._k(seeds) * pgfcm._d(seeds) THEN
        data.tolerance := 0;  -- so few rows make flat ellipsoids, which float4's errors would bend
    END IF;
    FOR attempt IN 1..pgfcm._k(seeds) LOOP
        pass := pgfcm._sums(data, seeds, extras);
        moments := pgfcm._refill_empty(pass.moments, data, seeds);
        EXIT WHEN NOT EXISTS (SELECT FROM unnest(moments) WHERE weight = 0);
        seeds := pgfcm._update(seeds, moments);
    END LOOP;
    clustering.vector_schema := pass.vector_schema;
    RETURN pgfcm._update(clustering, moments);
END
$$;

-- Up to a thousand of the sample's points, without wild ones, as the whole of a smaller data set.
CREATE OR REPLACE FUNCTION pgfcm._contest_data(sample pgfcm._data, k int) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_points CONSTANT int := 1000;
    wild CONSTANT float8 := 100;  -- times the squared length that nine points in ten stay within
    tame pgfcm._point[];
BEGIN
    WITH measured AS (SELECT *, pgfcm._dot(x, x) AS reach FROM unnest(sample.points)),
         drawn AS (
             SELECT i, w, x FROM measured
             WHERE reach <= wild * (SELECT percentile_disc(0.9) WITHIN GROUP (ORDER BY reach) FROM measured)
             ORDER BY pgfcm._random(sample.seed, 1, i) LIMIT most_points)
    SELECT array_agg(ROW(place, w, x)::pgfcm._point ORDER BY place)
    INTO tame FROM (SELECT row_number() OVER (ORDER BY i) AS place, w, x FROM drawn) AS rows;
    IF cardinality(tame) >= k THEN
        sample.points := tame;
    END IF;
    RETURN pgfcm._standing_alone(
        sample, CASE WHEN sample.is_sample THEN pgfcm._size(sample) ELSE pgfcm._total_weight(sample.points) END);
END
$$;

-- K-means along one random direction, as centroids on a line. On whitened rows this finds thin parallel clusters.
CREATE OR REPLACE FUNCTION pgfcm._along_a_line(
    seeds pgfcm._clustering, data pgfcm._data, whitener float8[], purpose int)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(seeds);
    -- Normally distributed numbers, by the Box-Muller transform.
    normal CONSTANT float8[] := ARRAY(
        SELECT sqrt(-2 * ln(pgfcm._random(data.seed, purpose, l)))
               * cos(2 * pi() * pgfcm._random(data.seed, purpose, -l))
        FROM generate_series(1, pgfcm._d(seeds)) AS l);
    direction CONSTANT float8[] := pgfcm._normalize(pgfcm._apply_transposed(whitener, normal));
    projected CONSTANT pgfcm._point[] := ARRAY(
        SELECT ROW(i, w, ARRAY[pgfcm._flush(pgfcm._dot(x, direction))])::pgfcm._point FROM unnest(data.points));
    line CONSTANT pgfcm._data := pgfcm._in_memory(data, projected, is_sample => false);
    -- In one dimension, the quantiles are a good start.
    shares CONSTANT float8[] := ARRAY(SELECT (j - 0.5) / k FROM generate_series(1, k) AS j);
    quantiles CONSTANT float8[] := (SELECT percentile_disc(shares) WITHIN GROUP (ORDER BY x[1]) FROM unnest(projected));
    start CONSTANT pgfcm._cluster[] := ARRAY(SELECT pgfcm._round_cluster(ARRAY[z]) FROM unnest(quantiles) AS z);
    on_line CONSTANT pgfcm._clustering := pgfcm._polish(pgfcm._kmeans_at(seeds, start), line);
BEGIN
    RETURN pgfcm._kmeans_at(seeds, ARRAY(SELECT pgfcm._round_cluster(pgfcm._times(centroid[1], direction))
                                         FROM unnest(on_line.clusters)));
END
$$;

-- Up to 21 sets of seeds: the given ones, those of plain k-means++ runs that end elsewhere, and lines.
CREATE OR REPLACE FUNCTION pgfcm._rival_seeds(seeds pgfcm._clustering, data pgfcm._data, whitener float8[])
RETURNS pgfcm._clustering[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := pgfcm._d(seeds);
    -- Whitening hides the clusters among many features, and a line cannot tell many clusters apart.
    whitened_lines CONSTANT int := CASE WHEN d < 8 AND pgfcm._k(seeds) <= 5 THEN 8 ELSE 4 END;
    other_lines CONSTANT int := CASE WHEN d >= 8 AND pgfcm._k(seeds) <= 5 THEN 12 ELSE 0 END;
    runs CONSTANT int := 4;
    rivals pgfcm._clustering[] := ARRAY[seeds];
    spreads float8[] := ARRAY[(pgfcm._polish(seeds, data)).spread];
    trial pgfcm._clustering;
BEGIN
    FOR run IN 1..runs LOOP
        trial := pgfcm._kmeans_plus_plus(seeds, pgfcm._k(seeds), data, 1 + run, is_greedy => false);
        trial := pgfcm._polish(trial, data);
        IF NOT EXISTS (SELECT FROM unnest(spreads) AS spread WHERE abs(spread - trial.spread) <= spread / 1000) THEN
            rivals := rivals || trial;
            spreads := spreads || trial.spread;
        END IF;
    END LOOP;
    FOR line IN 1..whitened_lines + other_lines LOOP
        rivals := rivals || pgfcm._along_a_line(
            seeds, data, CASE WHEN line <= whitened_lines THEN whitener ELSE array_fill(1::float8, ARRAY[d]) END,
            1 + runs + line);
    END LOOP;
    RETURN rivals;
END
$$;

-- Jensen's lower bound on the mean of log Σ π exp(-cost), which is close to it.
CREATE OR REPLACE FUNCTION pgfcm._contest_score(pass pgfcm._pass, weight float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    total CONSTANT float8 := pgfcm._weight_of(pass.moments);
BEGIN
    RETURN -pass.objective / weight
           + (SELECT sum(m.weight / total * ln(m.weight / total)) FROM unnest(pass.moments) AS m WHERE m.weight > 0);
END
$$;

-- The number of the best start, and its moments. All iterate as robust_gmm, whatever the algorithm, because under the
-- others a cluster that collapses onto a few rows would win. The field narrows as it goes (successive halving), and the
-- first start gives way only to a clearly better one.
CREATE OR REPLACE FUNCTION pgfcm._multi_start(
    seeds pgfcm._clustering, data pgfcm._data, covariance text, OUT winner int, OUT moments pgfcm._moments[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rounds CONSTANT int[] := '{{1,21},{1,21},{2,6},{4,4},{22,2}}';  -- {iterations, starts that take part}
    head_start CONSTANT float8 := 0.1;
    robust CONSTANT pgfcm._clustering := pgfcm._with_algorithm(seeds, 'robust_gmm', covariance);
    overall CONSTANT pgfcm._clustering := pgfcm._from_seeds(robust, pgfcm._kmeans_at(seeds, seeds.clusters[:1]), data);
    starts pgfcm._clustering[] := pgfcm._rival_seeds(seeds, data, overall.clusters[1].whitener);
    scores float8[] := array_fill('-Infinity'::float8, ARRAY[cardinality(starts)]);
    field int[] := ARRAY(SELECT generate_subscripts(starts, 1));
    iterations int := 0;
    start int;
    solution pgfcm._solution;
    score float8;
BEGIN
    FOREACH start IN ARRAY field LOOP
        starts[start] := pgfcm._from_seeds(robust, starts[start], data);
    END LOOP;
    FOR round IN 1..array_length(rounds, 1) LOOP
        -- The lead that a start can still make up shrinks with the iterations.
        field := ARRAY(
            SELECT s FROM (SELECT s, rank() OVER (ORDER BY scores[s] DESC) AS place, max(scores[s]) OVER () AS leader
                           FROM unnest(field) AS s) AS standings
            WHERE s = 1
               OR place <= rounds[round][2] AND scores[s] >= leader - (1 + pgfcm._d(seeds) / 3) / (iterations + 1.0));
        FOREACH start IN ARRAY field LOOP
            solution := pgfcm._iterate(starts[start], data,
                                       pgfcm._goal_of('exact', 'mean', 1e-3, rounds[round][1] - 1));
            score := pgfcm._contest_score(solution.pass, data.weight);
            IF solution.outcome = 'converged' OR abs(score - scores[start]) < 1e-3 THEN
                field := array_remove(field, start);
            END IF;
            starts[start] := solution.next;
            scores[start] := score;
        END LOOP;
        iterations := iterations + rounds[round][1];
    END LOOP;
    SELECT s INTO winner FROM generate_subscripts(scores, 1) AS s
    ORDER BY (scores[s] + CASE s WHEN 1 THEN head_start ELSE 0 END)::real DESC, s LIMIT 1;
    moments := starts[winner].moments;
END
$$;

-- Whether every two ellipsoids are well apart along the line between their centroids.
CREATE OR REPLACE FUNCTION pgfcm._lie_apart(clusters pgfcm._cluster[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    deviations CONSTANT float8 := 2.25;  -- of each, that fit between the centroids
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM unnest(clusters) WITH ORDINALITY AS a
                    JOIN unnest(clusters) WITH ORDINALITY AS b ON a.ordinality < b.ordinality,
                    pgfcm._plus(a.centroid, -1, b.centroid) AS line
        WHERE pgfcm._dot(line, line) <= deviations * (sqrt(pgfcm._quadratic_form(a.covariance, line))
                                                      + sqrt(pgfcm._quadratic_form(b.covariance, line))));
END
$$;

-- An ellipsoidal clustering at the best of several starts on the sample.
CREATE OR REPLACE FUNCTION pgfcm._best_ellipsoids(
    clustering pgfcm._clustering, seeds pgfcm._clustering, sample pgfcm._data)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(seeds);
    data pgfcm._data;
    best record;
BEGIN
    clustering := pgfcm._from_seeds(clustering, seeds, sample);
    -- A thousand rows cannot judge more parameters than this, still fewer if they are to stand for other rows, nor a
    -- cluster that is rare or wild. Clusters with wide gaps between them need no rivals.
    IF k NOT BETWEEN 2 AND 25
       OR pgfcm._terms(clustering) > (CASE WHEN pgfcm._size(sample) < sample.rows / 5 THEN 500 ELSE 6000 END)
       OR pgfcm._lie_apart(clustering.clusters)
    THEN
        RETURN clustering;
    END IF;
    data := pgfcm._for_starts(pgfcm._contest_data(sample, k));
    IF 0 = ANY ((pgfcm._sums(data, seeds)).sizes) THEN
        RETURN clustering;
    END IF;
    best := pgfcm._multi_start(seeds, data, clustering.covariance);
    IF best.winner = 1 AND sample.is_sample THEN
        RETURN clustering;  -- the same start, from more rows
    END IF;
    RETURN pgfcm._update(clustering, pgfcm._reweigh(best.moments, sample.weight / data.weight));
END
$$;
