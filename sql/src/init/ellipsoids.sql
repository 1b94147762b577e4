-- Starts for ellipsoids. The start decides their result, so several race each other on a small sample.

-- The model's own algorithm, after one update from the nearest-centroid assignment of a level.
CREATE OR REPLACE FUNCTION pgfcm._from_centroids(model pgfcm._model, data pgfcm._data, level float8)
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    crisp pgfcm._model := pgfcm._with_algorithm(model, 'kmeans');
BEGIN
    crisp.covariance := model.covariance;
    FOR attempt IN 1..model.k LOOP
        crisp := pgfcm._step(crisp, data, level, (pgfcm._run_pass(crisp, data, level)).moments);
        EXIT WHEN NOT EXISTS (SELECT FROM unnest(crisp.moments) WHERE weight = 0);
    END LOOP;
    model.moments := crisp.moments;
    model.clusters := pgfcm._update(model, model.moments);
    RETURN model;
END
$$;

-- Up to a thousand rows of the sample, without wild ones, as the whole of a smaller data set.
CREATE OR REPLACE FUNCTION pgfcm._race_track(model pgfcm._model, data pgfcm._data) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    tame pgfcm._row[];
BEGIN
    WITH measured AS (SELECT *, pgfcm._dot(x, x) AS reach FROM unnest(data.sample)),
         drawn AS (
             SELECT i, w, x FROM measured
             WHERE reach <= 100 * (SELECT percentile_disc(0.9) WITHIN GROUP (ORDER BY reach) FROM measured)
             ORDER BY pgfcm._random(data.seed, 1, i) LIMIT 1000)
    SELECT array_agg(ROW(place, w * share, x)::pgfcm._row ORDER BY place)
    INTO tame
    FROM (SELECT row_number() OVER (ORDER BY i) AS place, w, x,
                 CASE WHEN data.whole THEN 1 ELSE count(*) OVER () / sum(w) OVER () END AS share FROM drawn) AS rows;
    IF cardinality(tame) >= model.k THEN
        data.sample := tame;
    END IF;
    data.whole := true;
    data.weight := pgfcm._total_weight(data.sample);
    RETURN data;
END
$$;

-- K-means along one random direction, as centroids on a line. On whitened rows this finds thin parallel clusters.
CREATE OR REPLACE FUNCTION pgfcm._along_a_line(model pgfcm._model, data pgfcm._data, whitener float8[], purpose int)
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(model.features);
    direction CONSTANT float8[] := pgfcm._normalize(pgfcm._apply_transposed(whitener, ARRAY(
        SELECT sqrt(-2 * ln(pgfcm._random(data.seed, purpose, l)))
            * cos(2 * pi() * pgfcm._random(data.seed, purpose, -l))
        FROM generate_series(1, d) AS l)));
BEGIN
    data.sample := ARRAY(SELECT ROW(i, w, ARRAY[pgfcm._flush(pgfcm._dot(x, direction))])::pgfcm._row
                         FROM unnest(data.sample));
    model.features := model.features[:1];
    -- In one dimension, the quantiles are a good start.
    model.clusters := ARRAY(
        SELECT pgfcm._round(ARRAY[z]) FROM unnest((
            SELECT percentile_disc(ARRAY(SELECT (j - 0.5) / model.k FROM generate_series(1, model.k) AS j)::float8[])
                   WITHIN GROUP (ORDER BY x[1]) FROM unnest(data.sample))) AS z);
    model := pgfcm._polish(model, data);
    RETURN ARRAY(SELECT pgfcm._round(pgfcm._times(centroid[1], direction)) FROM unnest(model.clusters));
END
$$;

-- The centroids of up to 21 starts, one after another: the seeds, plain k-means++ runs, and lines.
CREATE OR REPLACE FUNCTION pgfcm._starts(seeds pgfcm._model, data pgfcm._data, whitener float8[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(seeds.features);
    starts pgfcm._cluster[] := seeds.clusters;
    seen real[] := ARRAY[(pgfcm._polish(seeds, data)).objective];
    trial pgfcm._model := seeds;
BEGIN
    FOR purpose IN 2..5 LOOP
        trial.objective := NULL;
        trial.clusters := pgfcm._kmeans_plus_plus(trial, data, purpose, false);
        trial := pgfcm._polish(trial, data);
        IF NOT EXISTS (SELECT FROM unnest(seen) AS objective
                       WHERE abs(objective - trial.objective) <= 1e-3 * objective) THEN
            starts := starts || trial.clusters;
            seen := seen || trial.objective::real;
        END IF;
    END LOOP;
    trial.objective := NULL;
    -- Whitening hides the clusters among many features, and a line cannot tell many clusters apart.
    FOR purpose IN 6..CASE WHEN seeds.k > 5 THEN 9 WHEN d < 8 THEN 13 ELSE 21 END LOOP
        starts := starts || pgfcm._along_a_line(
            trial, data, CASE WHEN purpose < 10 OR d < 8 THEN whitener ELSE array_fill(1::float8, ARRAY[d]) END,
            purpose);
    END LOOP;
    RETURN starts;
END
$$;

-- One round of one start: its next clusters, and the score of its present ones. The score is Jensen's lower
-- bound on the mean of log Σ π exp(-cost), and close to it.
CREATE OR REPLACE FUNCTION pgfcm._lap(
    model pgfcm._model, sums pgfcm._sums[], present pgfcm._cluster[],
    OUT clusters pgfcm._cluster[], OUT moments pgfcm._moments[], OUT score float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    pass CONSTANT pgfcm._pass := pgfcm._to_pass(sums, present, present);
    total CONSTANT float8 := (SELECT sum(weight) FROM unnest(pass.moments));
BEGIN
    moments := pass.moments;
    clusters := pgfcm._update_robust_gmm(model, moments);
    score := -pass.objective / model.weight
             + (SELECT sum(weight / total * ln(weight / total)) FROM unnest(moments) WHERE weight > 0);
END
$$;

-- The moments of the best start, or NULL if that is the first and the data is more than the track. The race is run by
-- robust_gmm, whatever the algorithm, because under the others a cluster that collapses onto a few rows would win it.
-- The field narrows as it goes, and the first start gives way only to one that gains 0.1 a row.
CREATE OR REPLACE FUNCTION pgfcm._race(seeds pgfcm._model, data pgfcm._data, covariance text, is_all boolean)
RETURNS pgfcm._moments[]
LANGUAGE plpgsql STABLE SET jit = off SET enable_sort = off AS $$
DECLARE
    robust pgfcm._model := pgfcm._with_algorithm(seeds, 'robust_gmm', covariance);
    crisp pgfcm._model := seeds;
    everything pgfcm._model;
    moments pgfcm._moments[];
BEGIN
    robust.weight := data.weight;
    crisp.covariance := covariance;
    everything := robust;
    everything.k := 1;
    everything.clusters := seeds.clusters[:1];
    everything := pgfcm._from_centroids(everything, data, 0);
    robust.clusters := array_fill(everything.clusters[1], ARRAY[robust.k]);  -- for their layout

    EXECUTE format($sql$
        WITH RECURSIVE race AS (
            SELECT start, 0 AS lap, step.clusters, step.moments, '-Infinity'::float8 AS score, false AS finished
            FROM (SELECT start, $3[start * %1$s + 1:(start + 1) * %1$s] AS clusters
                  FROM generate_series(0, cardinality($3) / %1$s - 1) AS start OFFSET 0) AS starts,
                 pgfcm._lap($2, (%2$s), clusters) AS step
            UNION ALL
            SELECT start, lap + 1, step.clusters, step.moments, step.score, abs(step.score - field.score) < 1e-3
            FROM (SELECT *, rank() OVER (ORDER BY score DESC) AS place, max(score) OVER () AS leader
                  FROM race) AS field,
                 pgfcm._lap($2, (%3$s), clusters) AS step
            WHERE NOT field.finished AND lap < 30
              AND (start = 0 OR field.score >= leader - %4$s / (lap + 1.0) AND (
                   lap < 2 OR place <= CASE WHEN lap < 4 THEN 6 WHEN lap < 8 THEN 4 ELSE 2 END))
        )
        SELECT CASE WHEN start > 0 OR $4 THEN moments END
        FROM (SELECT DISTINCT ON (start) * FROM race ORDER BY start, lap DESC) AS finish
        ORDER BY (score + CASE start WHEN 0 THEN 0.1 ELSE 0 END)::real DESC, start LIMIT 1$sql$,
        seeds.k,
        pgfcm._sums_sql(pgfcm._sample_rows(crisp), crisp, crisp.clusters, false, bound => true),
        pgfcm._sums_sql(pgfcm._sample_rows(robust), robust, robust.clusters, false, bound => true,
                        negligible => 1e-3),
        1 + cardinality(seeds.features) / 3)
    INTO moments
    USING data.sample, robust, pgfcm._starts(seeds, data, everything.clusters[1].whitener), is_all;
    RETURN moments;
END
$$;

-- Whether every two ellipsoids are well apart along the line between their centroids.
CREATE OR REPLACE FUNCTION pgfcm._lie_apart(clusters pgfcm._cluster[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT bool_and(pgfcm._dot(line, line) > 2.25 * (sqrt(pgfcm._quadratic_form(a.covariance, line))
                                                             + sqrt(pgfcm._quadratic_form(b.covariance, line))))
            FROM unnest(clusters) WITH ORDINALITY AS a
            JOIN unnest(clusters) WITH ORDINALITY AS b ON a.ordinality < b.ordinality,
                 pgfcm._plus(a.centroid, -1, b.centroid) AS line);
END
$$;

-- An ellipsoidal model at its start. seeds is the K-means model of pgfcm._seed.
CREATE OR REPLACE FUNCTION pgfcm._start_ellipsoids(
    model pgfcm._model, seeds pgfcm._model, data pgfcm._data, race boolean)
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    track pgfcm._data;
    winner pgfcm._moments[];
BEGIN
    model.clusters := seeds.clusters;
    model := pgfcm._from_centroids(model, data, CASE WHEN race THEN 0 ELSE 1 END);
    -- A thousand rows cannot judge more parameters than this, nor a cluster that is rare or wild. Clusters with
    -- wide gaps between them need no rivals.
    IF race AND model.k BETWEEN 2 AND 25 AND model.k * cardinality(model.clusters[1].whitener) <= 6000
       AND NOT pgfcm._lie_apart(model.clusters)
    THEN
        track := pgfcm._race_track(model, data);
        IF 0 < ALL ((pgfcm._run_pass(seeds, track, 0)).sizes) THEN
            winner := pgfcm._race(seeds, track, model.covariance, data.whole);
        END IF;
    END IF;
    IF winner IS NOT NULL THEN
        model.moments := pgfcm._reweigh(winner, data.weight / track.weight);
        model.clusters := pgfcm._update(model, model.moments);
    END IF;
    RETURN model;
END
$$;
