-- One update of the clusters, and the measures of how far it moved them.

-- The worst-fitting distinct rows of a level.
CREATE OR REPLACE FUNCTION pgfcm._worst_rows(model pgfcm._model, data pgfcm._data, level float8, count int)
RETURNS pgfcm._row[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows := pgfcm._level_rows(model, data, level);
BEGIN
    rows.keep := rows.keep || pgfcm._x_columns(rows);
    rows := pgfcm._memberships(rows, model);
    rows.filter := rows.weight || ' > ''0''';
    RETURN pgfcm._ask(NULL::pgfcm._row[], data, level, format(
        'SELECT pg_catalog.array_agg(ROW(0, best, x)::pgfcm._row ORDER BY best DESC, x)
         FROM (SELECT DISTINCT best, x
               FROM (SELECT best, %s AS x FROM %s ORDER BY 1 DESC, 2 LIMIT %s) AS worst) AS worst',
        pgfcm._x_array(rows), pgfcm._from(rows), count));
END
$$;

-- The model after an update from moments. A crisp or round cluster that is empty moves to a badly fitted row.
CREATE OR REPLACE FUNCTION pgfcm._step(model pgfcm._model, data pgfcm._data, level float8, moments pgfcm._moments[])
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    empty CONSTANT int[] := ARRAY(SELECT ordinality FROM unnest(moments) WITH ORDINALITY WHERE weight = 0);
    worst pgfcm._row[];
BEGIN
    IF empty <> '{}' AND (model.rule = 'nearest' OR model.covariance IS NULL) THEN
        worst := pgfcm._worst_rows(model, data, level, cardinality(empty));
        FOR i IN 1..cardinality(worst) LOOP
            moments[empty[i]].mean := worst[i].x;
        END LOOP;
    END IF;
    model.moments := moments;
    model.clusters := pgfcm._update(model, moments);
    RETURN model;
END
$$;

-- The same on a sample, where a cluster stays as it is if the sample holds too few of its rows to know better.
CREATE OR REPLACE FUNCTION pgfcm._sample_step(model pgfcm._model, pass pgfcm._pass, moments pgfcm._moments[])
RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    row_weight CONSTANT float8 := (SELECT sum(weight) FROM unnest(pass.moments)) / greatest(pass.rows, 1);
    clusters pgfcm._cluster[] := pgfcm._update(model, moments);
BEGIN
    FOR j IN 1..model.k LOOP
        IF pass.moments[j].weight <= 3 * row_weight THEN
            clusters[j] := model.clusters[j];
            moments[j] := coalesce(model.moments[j], moments[j]);
        END IF;
    END LOOP;
    model.moments := moments;
    model.clusters := clusters;
    RETURN model;
END
$$;

-- The size of a step. Its square estimates what the step gains: a share of the objective for round clusters,
-- and log-likelihood per row for ellipsoids (their Kullback-Leibler divergence, to second order).
CREATE OR REPLACE FUNCTION pgfcm._movement(model pgfcm._model, next pgfcm._model, objective float8) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(model.features);
    total CONSTANT float8 := (SELECT sum(weight) FROM unnest(next.moments));
    old_total CONSTANT float8 := (SELECT sum(weight) FROM unnest(model.moments));
    old pgfcm._cluster;
    change float8[];
    divergence float8;
    gain float8 := 0;
    i int;
BEGIN
    FOR j IN 1..model.k LOOP
        old := model.clusters[j];
        divergence := pgfcm._distance(next.clusters[j].centroid, old.centroid, old.whitener);
        IF old.whitener IS NOT NULL THEN
            change := pgfcm._plus(next.clusters[j].whitener, -1, old.whitener);
            FOR t IN 1..d LOOP
                i := pgfcm._diagonal(change, d, t);
                divergence := divergence + 2 * (change[i] / old.whitener[i]) ^ 2;
                CONTINUE WHEN i = t;
                divergence := divergence + pgfcm._quadratic_form(old.covariance, change[i - t + 1:i]);
            END LOOP;
            divergence := (divergence + ln((next.moments[j].weight / total + 1e-12)
                                           / (model.moments[j].weight / old_total + 1e-12)) ^ 2) / 2;
        END IF;
        gain := gain + greatest(next.moments[j].weight, 1e-12 * total) * divergence;
    END LOOP;
    RETURN sqrt(gain / CASE WHEN model.covariance IS NULL THEN greatest(objective, 1e-100) ELSE total END);
END
$$;

-- The model with the figures of a report at its clusters. An ellipsoid keeps the moments that it came from.
CREATE OR REPLACE FUNCTION pgfcm._adopt(model pgfcm._model, pass pgfcm._pass) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
BEGIN
    model.objective := pass.objective;
    IF model.covariance IS NULL THEN
        model.moments := ARRAY(SELECT ROW(weight, model.clusters[ordinality::int].centroid, scatter)::pgfcm._moments
                               FROM unnest(pass.moments) WITH ORDINALITY);
    END IF;
    RETURN model;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._at_clusters_of(model pgfcm._model, other pgfcm._model) RETURNS pgfcm._model
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    model.clusters := other.clusters;
    model.moments := other.moments;
    RETURN model;
END
$$;
