-- Mending a K-means solution of the sample in which some centroids share a cluster and others cover two.

-- For each cluster: {its error, what losing it would cost, one of its rows drawn by squared distance, its weight}.
-- Only the sample in memory has rows to draw.
CREATE OR REPLACE FUNCTION pgfcm._swap_figures(model pgfcm._model, data pgfcm._data, level float8, purpose int)
RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    q CONSTANT text[] := pgfcm._each('q%s', model.k);
    rows pgfcm._rows := pgfcm._distances(pgfcm._level_rows(model, data, level), model);
BEGIN
    rows := pgfcm._layer(rows, ARRAY[format('least(%s) AS best', pgfcm._list(q))], q);
    RETURN pgfcm._ask(NULL::float8[], data, level, format($sql$
        SELECT pg_catalog.array_agg(coalesce(figures, '{0,0,1,0}') ORDER BY j)
        FROM generate_series(1, %s) AS j LEFT JOIN (
            SELECT j, ARRAY[sum(w * best), sum(w * (runner_up - best)), %s, sum(w)] AS figures
            FROM (SELECT %s %s AS w, best, CASE best %s END AS j, coalesce(least(%s), best) AS runner_up
                  FROM %s) AS rows
            GROUP BY j) AS clusters USING (j)$sql$,
        model.k,
        CASE level WHEN 0
             THEN format('(max(ARRAY[w * best / -ln(pgfcm._random(%s, %s, i)), i]))[2]', data.seed, purpose)
             ELSE '1' END,
        CASE level WHEN 0 THEN 'i,' END, pgfcm._weighted(rows),
        array_to_string(pgfcm._each('WHEN %s THEN %s', q), ' '),
        pgfcm._list(pgfcm._each('nullif(%s, best)', q)), pgfcm._from(rows)));
END
$$;

-- Moves each spare centroid into the needy cluster at the same place in its list, toward that one's drawn row.
CREATE OR REPLACE FUNCTION pgfcm._relocate(
    model pgfcm._model, data pgfcm._data, spare int[], needy int[], figures float8[])
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    before CONSTANT pgfcm._cluster[] := model.clusters;
    centroid float8[];
    toward float8[];
BEGIN
    FOR i IN 1..cardinality(spare) LOOP
        centroid := before[needy[i]].centroid;
        toward := pgfcm._plus(data.sample[figures[needy[i]][3]].x, -1, centroid);
        -- A far row is a start of its own. Among many features an ordinary one would win no other row,
        -- so the cluster is cut in two instead.
        IF pgfcm._dot(toward, toward) * figures[needy[i]][4] <= 2 * figures[needy[i]][1] THEN
            toward := pgfcm._times(0.05, toward);
            model.clusters[needy[i]] := pgfcm._round(pgfcm._plus(centroid, -1, toward), model.metric);
        END IF;
        model.clusters[spare[i]] := pgfcm._round(pgfcm._plus(centroid, 1, toward), model.metric);
    END LOOP;
    RETURN model;
END
$$;

-- Among many features, a centroid that a small sample gave few rows is mostly noise, and the table gives it none.
-- This polishes on a larger level, and moves such centroids into the largest clusters.
CREATE OR REPLACE FUNCTION pgfcm._revive(model pgfcm._model, data pgfcm._data, level float8) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    figures float8[];
    idle int[];
    largest int[];
BEGIN
    FOR attempt IN 1..3 LOOP
        model := pgfcm._polish(model, data, level => level);
        EXIT WHEN NOT EXISTS (SELECT FROM unnest(model.moments) WHERE weight < 0.3 * data.weight / model.k);
        figures := pgfcm._swap_figures(model, data, level, 0);
        idle := ARRAY(SELECT j FROM generate_series(1, model.k) AS j
                      WHERE figures[j][2] < 0.1 * (SELECT avg(figures[t][2]) FROM generate_series(1, model.k) AS t)
                      ORDER BY figures[j][2], j LIMIT model.k / 2);
        largest := ARRAY(SELECT j FROM generate_series(1, model.k) AS j WHERE j <> ALL (idle)
                         ORDER BY figures[j][1] DESC, j);
        EXIT WHEN idle = '{}';
        model := pgfcm._relocate(model, data, idle, largest, pgfcm._swap_figures(model, data, 0, attempt));
    END LOOP;
    RETURN model;
END
$$;

-- Moves the centroids that are cheapest to lose into the clusters with the most error, polishes, and keeps
-- the outcome if the error fell. It halves their number after a failure, and stops after a few in a row.
CREATE OR REPLACE FUNCTION pgfcm._swap(model pgfcm._model, data pgfcm._data) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    batch int := ceil(model.k / 8.0);
    failures int := 0;
    patience CONSTANT int := CASE WHEN cardinality(model.features) > 100 THEN 2 ELSE 3 END;
    figures float8[];
    apart float8[];
    spare int[];
    needy int[];
    trial pgfcm._model;
BEGIN
    FOR attempt IN 1..30 LOOP
        EXIT WHEN failures = patience OR model.k = 1 OR model.objective = 0;
        figures := pgfcm._swap_figures(model, data, 0, -attempt);
        spare := ARRAY(SELECT j FROM generate_series(1, model.k) AS j ORDER BY figures[j][2], j);
        IF batch > 1 THEN
            -- Only the clearly cheap, and of two neighbors only one: each is cheap to lose while the other stays.
            apart := pgfcm._distance_table(model, model.clusters, data.vector_schema);
            spare := spare[1] || ARRAY(
                SELECT j FROM unnest(spare[2:3 * batch]) WITH ORDINALITY AS candidate (j, place)
                WHERE figures[j][2] < 0.5 * figures[spare[model.k / 2]][2]
                  AND place < array_position(spare, (
                      SELECT t FROM generate_series(1, model.k) AS t WHERE t <> j ORDER BY apart[j][t] LIMIT 1)));
        END IF;
        spare := spare[:batch];
        needy := ARRAY(SELECT j FROM generate_series(1, model.k) AS j
                       WHERE j <> ALL (spare) OR figures[j][1] > 10 * figures[j][2]  -- it may hold the far rows itself
                       ORDER BY figures[j][1] DESC, j OFFSET CASE WHEN failures = 1 AND model.k > 2 THEN 1 ELSE 0 END);
        -- The neighbors of a lost centroid make up for about half of its loss.
        batch := (SELECT count(*) FROM generate_subscripts(spare, 1) AS i
                  WHERE figures[spare[i]][2] < 3 * figures[needy[i]][1]);
        EXIT WHEN batch = 0;

        trial := pgfcm._polish(pgfcm._relocate(model, data, spare[:batch], needy, figures), data, model.objective);
        IF trial.objective < model.objective * (1 - CASE batch WHEN 1 THEN 0.02 ELSE 0.15 * batch END / model.k) THEN
            failures := 0;
        ELSE
            failures := failures + 1;
            batch := ceil(batch / 2.0);
        END IF;
        IF trial.objective < model.objective * (1 - 1e-6) THEN
            model := trial;
        END IF;
    END LOOP;
    RETURN model;
END
$$;
