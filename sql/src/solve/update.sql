-- The M step, and the measure of how far it moves the clusters.

-- The worst-fitting distinct rows.
CREATE OR REPLACE FUNCTION pgfcm._worst_points(data pgfcm._data, clustering pgfcm._clustering, count int)
RETURNS pgfcm._point[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._ask_scores(NULL::pgfcm._point[], data, clustering, '{cost,x}', format(
        'SELECT pg_catalog.array_agg(ROW(0, 0, x)::pgfcm._point ORDER BY cost DESC, x)
         FROM (SELECT DISTINCT * FROM (SELECT cost, x FROM scores ORDER BY 1 DESC, 2 LIMIT %s) AS worst) AS worst',
        count));
END
$$;

-- The moments in which a round or crisp cluster that is empty has moved to a badly fitted row.
CREATE OR REPLACE FUNCTION pgfcm._refill_empty(moments pgfcm._moments[], data pgfcm._data, clustering pgfcm._clustering)
RETURNS pgfcm._moments[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    empty CONSTANT int[] := ARRAY(SELECT ordinality FROM unnest(moments) WITH ORDINALITY WHERE weight = 0);
    worst pgfcm._point[];
BEGIN
    IF empty <> '{}' AND (clustering.rule = 'nearest' OR pgfcm._is_round(clustering)) THEN
        worst := pgfcm._worst_points(data, clustering, cardinality(empty));
        FOR i IN 1..cardinality(worst) LOOP
            moments[empty[i]].mean := worst[i].x;
        END LOOP;
    END IF;
    RETURN moments;
END
$$;

-- The clustering that follows from a pass. On a coarse sample, a cluster stays as it is if the sample holds too few of
-- its rows to know better.
CREATE OR REPLACE FUNCTION pgfcm._m_step(
    clustering pgfcm._clustering, data pgfcm._data, goal pgfcm._goal, pass pgfcm._pass, correction pgfcm._correction)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    too_few_rows CONSTANT int := 3;
    too_light float8;
    next pgfcm._clustering;
BEGIN
    clustering.vector_schema := pass.vector_schema;
    IF goal.stop <> 'step' THEN
        next := pgfcm._update(clustering, pgfcm._refill_empty(pass.moments, data, clustering));
    ELSE
        next := pgfcm._update(clustering, pgfcm._corrected(pass.moments, correction));
        too_light := too_few_rows * pgfcm._weight_of(pass.moments) / greatest(pass.rows, 1);
        FOR j IN 1..pgfcm._k(clustering) LOOP
            IF pass.moments[j].weight <= too_light THEN
                next.clusters[j] := clustering.clusters[j];
                next.moments[j] := coalesce(clustering.moments[j], next.moments[j]);
            END IF;
        END LOOP;
    END IF;
    next.spread := CASE WHEN pgfcm._is_round(next) THEN pass.objective / nullif(pgfcm._weight_of(pass.moments), 0) END;
    next.crisp_share := pass.crisp_share;
    RETURN (next);
END
$$;

-- The length of a step. Its square is what the update gains: a share of the objective for round clusters, and
-- log-likelihood a row for ellipsoids (their Kullback-Leibler divergence, to second order).
CREATE OR REPLACE FUNCTION pgfcm._step_length(clustering pgfcm._clustering, next pgfcm._clustering, objective float8)
RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := pgfcm._d(clustering);
    total CONSTANT float8 := pgfcm._weight_of(next.moments);
    old_total CONSTANT float8 := pgfcm._weight_of(clustering.moments);
    tiny_share CONSTANT float8 := 1e-12;
    changes pgfcm._point[];  -- Δᵀ Δ for the change Δ of each whitener
    old pgfcm._cluster;
    new pgfcm._cluster;
    spreading float8;        -- the trace of that times the covariance
    divergence float8;
    gain float8 := 0;
    i int;
BEGIN
    IF NOT pgfcm._is_round(clustering) THEN
        changes := pgfcm._grams(
            ARRAY(SELECT pgfcm._as_point(pgfcm._plus(after.whitener, -1, before.whitener))
                  FROM unnest(next.clusters) WITH ORDINALITY AS after
                  JOIN unnest(clustering.clusters) WITH ORDINALITY AS before USING (ordinality) ORDER BY ordinality),
            d, next.vector_schema);
    END IF;
    FOR j IN 1..pgfcm._k(clustering) LOOP
        old := clustering.clusters[j];
        new := next.clusters[j];
        divergence := pgfcm._distance(new.centroid, old.centroid, old.whitener);
        IF old.whitener IS NOT NULL THEN
            spreading := 2 * pgfcm._dot(changes[j].x, old.covariance);
            FOR t IN 1..d LOOP
                i := pgfcm._diagonal(old.whitener, d, t);
                spreading := spreading - changes[j].x[i] * old.covariance[i];
                divergence := divergence + (new.whitener[i] / old.whitener[i] - 1) ^ 2;
            END LOOP;
            divergence := (divergence + abs(spreading)
                           + ln((next.moments[j].weight / total + tiny_share)
                                / (clustering.moments[j].weight / old_total + tiny_share)) ^ 2) / 2;
        END IF;
        gain := gain + greatest(next.moments[j].weight, tiny_share * total) * divergence;
    END LOOP;
    RETURN sqrt(gain / CASE WHEN pgfcm._is_round(clustering) THEN greatest(objective, 1e-100) ELSE total END);
END
$$;
