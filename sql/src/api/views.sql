-- The papers' outputs, in the source's units. A condition on the model is applied before anything is computed.

CREATE OR REPLACE VIEW pgfcm.models AS
SELECT name, algorithm, quote_ident(source_schema) || '.' || quote_ident(source_name) AS source, k, m, n, iterations,
       converged, pgfcm._reported_objective(kernel, unit, objective) AS objective,
       jsonb_strip_nulls(options) || jsonb_build_object('metric', metric) AS options,
       coalesce((SELECT rolname FROM pg_roles WHERE oid = pgfcm._role_id(owner)), (owner).name::name) AS owner,
       fitted_at, quote_ident(result_schema) || '.' || quote_ident(name) AS result, cardinality(features) AS d
FROM pgfcm._visible_models();
COMMENT ON VIEW pgfcm.models IS 'The models that you may use';

CREATE OR REPLACE VIEW pgfcm.features AS
SELECT model.name AS model, f.ordinality::int AS l, f.name, f.center, f.scale,
       (SELECT pgfcm._formula(t.kind, t.pivot, t.width) FROM unnest(model.transforms) AS t WHERE t.l = f.ordinality)
           AS transform
FROM pgfcm._named_models AS model, unnest(model.features) WITH ORDINALITY AS f;
COMMENT ON VIEW pgfcm.features IS
    'What each feature number l stands for. A value x is scaled to (x - center) / scale, after any transform';

CREATE OR REPLACE VIEW pgfcm.c AS
SELECT model.name AS model, cluster.ordinality::int AS j, l::int, val
FROM pgfcm._named_models AS model, unnest(model.clusters) WITH ORDINALITY AS cluster,
     unnest(pgfcm._to_source(model.features, model.transforms, model.metric, cluster.centroid))
         WITH ORDINALITY AS coordinate (val, l);
COMMENT ON VIEW pgfcm.c IS 'Centroids: coordinate l of cluster j, in the source''s units';

CREATE OR REPLACE VIEW pgfcm.p AS
SELECT model.name AS model, cardinality(model.features) AS d, model.k, step.n, step.s, step.delta,
       pgfcm._reported_objective(model.kernel, model.unit, step.objective) AS objective, step.seconds
FROM pgfcm._named_models AS model, unnest(model.history) AS step;
COMMENT ON VIEW pgfcm.p IS 'One row for each iteration s, with the number of rows n that it read';

CREATE OR REPLACE VIEW pgfcm.w AS
SELECT model.name AS model, share.*
FROM pgfcm._named_models AS model,
     LATERAL (SELECT ordinality::int AS j, weight / nullif(sum(weight) OVER (), 0) AS w
              FROM unnest(model.moments) WITH ORDINALITY) AS share;
COMMENT ON VIEW pgfcm.w IS 'Each cluster''s share of the weight';

CREATE OR REPLACE VIEW pgfcm.r AS
SELECT model.name AS model, moments.ordinality::int AS j, l::int, val
FROM pgfcm._named_models AS model, unnest(model.moments) WITH ORDINALITY AS moments,
     unnest(pgfcm._source_variances(
         model.features, model.transforms, model.metric, model.clusters[moments.ordinality::int].centroid,
         pgfcm._variances(ROW(moments.weight, moments.mean, moments.scatter)::pgfcm._moments)))
     WITH ORDINALITY AS feature (val, l);
COMMENT ON VIEW pgfcm.r IS 'The weighted variance of feature l in cluster j, in the source''s units';

CREATE OR REPLACE VIEW pgfcm.covariances AS
SELECT model.name AS model, cluster.ordinality::int AS j, l1::int, l2::int,
       pgfcm._times_square(CASE WHEN model.covariance = 'full'
                                THEN cluster.covariance[greatest(l1, l2) * (greatest(l1, l2) - 1) / 2 + least(l1, l2)]
                                WHEN l1 = l2 THEN cluster.covariance[l1] ELSE 0 END,
                           sqrt(step1) * sqrt(step2)) AS val
FROM pgfcm._named_models AS model, unnest(model.clusters) WITH ORDINALITY AS cluster,
     pgfcm._steps(model.features, model.transforms, model.metric, cluster.centroid) AS steps,
     unnest(steps) WITH ORDINALITY AS first (step1, l1), unnest(steps) WITH ORDINALITY AS second (step2, l2)
WHERE model.covariance IS NOT NULL;
COMMENT ON VIEW pgfcm.covariances IS
    'The covariance of features l1 and l2 in ellipsoidal cluster j, in the source''s units';

-- The memberships in one of the caller's own result tables. Without stored arrays, only the top ones are known.
CREATE OR REPLACE FUNCTION pgfcm._stored_memberships(model_id uuid) RETURNS TABLE (i bigint, j int, val float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model pgfcm._model;
    result regclass;
    copied text[];
    present text[];
    number text;
BEGIN
    SELECT * INTO model FROM pgfcm._current_model(model_id) WHERE pgfcm._is_me(owner);
    result := pgfcm._result_table(model);
    SELECT array_agg(name) FILTER (WHERE name = ANY (model.copied)), array_agg(name),
           min(quote_ident(name)) FILTER (WHERE ARRAY[name] = model.copied AND model.key <> '{}'
                                            AND type = ANY ('{int2,int4,int8}'::regtype[]))
    INTO copied, present, number
    FROM pgfcm._columns(result);
    IF ('cluster' = ANY (present)) IS NOT TRUE THEN
        RETURN;
    END IF;
    RETURN QUERY EXECUTE format(
        'SELECT i::bigint, j::int, val::float8
         FROM (SELECT %s AS i, %s FROM ONLY %s) AS result, %s WHERE cluster IS NOT NULL',
        coalesce(number, format('row_number() OVER (ORDER BY %s)',
                                CASE WHEN model.key = '{}' OR copied IS NULL THEN 'ctid'
                                     ELSE pgfcm._list(pgfcm._each('%I', copied)) END)),
        pgfcm._list(ARRAY(SELECT unnest(present) INTERSECT SELECT unnest(pgfcm._result_columns()))),
        pgfcm._qualified(result),
        CASE WHEN 'memberships' = ANY (present) THEN 'unnest(memberships) WITH ORDINALITY AS u (val, j)'
             WHEN 'membership' = ANY (present) THEN 'LATERAL (SELECT membership, cluster) AS u (val, j)'
             ELSE format('LATERAL (SELECT (j = cluster)::int, j FROM generate_series(1, %s) AS j) AS u (val, j)',
                         model.k) END);
END
$$;

CREATE OR REPLACE VIEW pgfcm.u AS
SELECT model.name AS model, u.* FROM pgfcm._visible_models() AS model, pgfcm._stored_memberships(model.id) AS u;
COMMENT ON VIEW pgfcm.u IS 'The membership of row i in cluster j, from your own result tables';
