-- Moving a model between databases as JSON. It holds numbers and the names of features and clusters, and nothing
-- of the source, the owner or the results.

-- Whether an array is exactly count finite numbers or, where count is NULL, is NULL too.
CREATE OR REPLACE FUNCTION pgfcm._is_finite(numbers float8[], count int) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN count IS NULL THEN numbers IS NULL
    ELSE coalesce(array_dims(numbers) = format('[1:%s]', count) AND pgfcm._is_within(numbers, 'Infinity'), false) END;

-- Format 1 is the only one that 0.1.0 imports. A model that 0.1.0 would score wrongly gets format 2.
CREATE OR REPLACE FUNCTION pgfcm._export_format(model pgfcm._model) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (model).transforms <> '{}' OR pgfcm._is_globe((model).metric)
              OR (model).covariance IS NULL AND (model).clusters[1].bias IS NOT NULL
              OR EXISTS (SELECT FROM unnest((model).features) WHERE kind IN ('interval', 'money'))
            THEN 2 ELSE 1 END;

-- The first part of a model that does not hold together, if any.
CREATE OR REPLACE FUNCTION pgfcm._flaw(model pgfcm._model, rules pgfcm._algorithm) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := pgfcm._dimensions(model.metric, model.features);
    entries CONSTANT int := CASE model.covariance WHEN 'full' THEN d * (d + 1) / 2 WHEN 'diagonal' THEN d END;
BEGIN
    RETURN (SELECT part FROM (VALUES
        ('k', model.k BETWEEN 1 AND 1000 AND model.k = ALL (
            ARRAY[array_length(model.clusters, 1), array_length(model.moments, 1), array_length(model.sizes, 1)])),
        ('names', model.names IS NULL OR array_dims(model.names) = format('[1:%s]', model.k)),
        ('m', CASE WHEN rules.default_m IS NULL THEN model.m IS NULL ELSE model.m > 1 AND model.m < 300 END),
        ('covariance', CASE WHEN rules.ellipsoidal THEN model.covariance IN ('full', 'diagonal')
                            ELSE model.covariance IS NULL END),
        ('settings', model.metric = ANY (pgfcm._metrics()) AND model.missing IN ('skip', 'mean', 'error')
                     AND model.store IN ('all', 'top', 'none') AND model.unit > 0 AND model.unit < 'Infinity'
                     AND num_nulls(model.n, model.weight, model.learnt, model.iterations, model.converged,
                                   model.history, model.options, model.fitted_at) = 0),
        ('features', d <= 4096 AND (
            SELECT bool_and(coalesce(
                num_nulls(name, column_name) = 0 AND step IN (0, 1) AND slot >= 1
                AND coalesce(element, 1) BETWEEN 1 AND d
                AND kind IN ('number', 'real', 'boolean', 'timestamp', 'timestamptz', 'category', 'vector',
                             'interval', 'money')
                AND pgfcm._is_finite(ARRAY[center, scale, origin, factor, coalesce(mean, 0), coalesce(variance, 0)], 6)
                AND scale > 0 AND factor > 0, false))
            FROM (SELECT *, slot - lag(slot, 1, 0) OVER () AS step FROM unnest(model.features)) AS f)),
        ('transforms', (
            SELECT count(DISTINCT l) FILTER (
                WHERE l BETWEEN 1 AND d AND model.features[l].element IS NULL AND width > 0
                  AND kind = ANY (pgfcm._transform_kinds()) AND pgfcm._is_finite(ARRAY[pivot, width], 2)) = count(*)
            FROM unnest(model.transforms))),
        ('clusters', (
            SELECT bool_and(
                pgfcm._is_finite(centroid, d)
                AND pgfcm._is_finite(covariance, entries) AND pgfcm._is_finite(whitener, entries)
                AND CASE WHEN rules.ellipsoidal THEN pgfcm._is_finite(shift || gain || bias, d + 2)
                         WHEN model.algorithm = 'kmeans' AND model.clusters[1].gain IS NOT NULL
                             THEN gain = 1 AND pgfcm._is_finite(ARRAY[bias], 1)  -- a price
                         ELSE num_nonnulls(shift, gain, bias) = 0 END IS TRUE)
            FROM unnest(model.clusters))),
        ('baseline', (model.baseline).histograms IS NULL OR (
            SELECT bool_and(coalesce(feature BETWEEN 1 AND d AND missing BETWEEN 0 AND 1 AND 0 <= ALL (shares)
                                     AND pgfcm._is_finite(shares, coalesce(cardinality(cuts) + 1, cardinality(shares))),
                                     false))
                   AND (model.baseline).all_rows > 0 AND (model.baseline).sample_rows > 0
                   AND (model.baseline).bias BETWEEN 0 AND 1
            FROM unnest((model.baseline).histograms))),
        ('moments', (
            SELECT bool_and(pgfcm._is_finite(mean || weight, d + 1) AND weight >= 0
                            AND pgfcm._is_finite(scatter, coalesce(entries, d)))
            FROM unnest(model.moments)))
    ) AS checks (part, sound) WHERE sound IS NOT TRUE LIMIT 1);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._import_model(model jsonb, name text, replace boolean) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hint CONSTANT text := 'Pass the JSON from pgfcm.export_model, unchanged.';
    imported pgfcm._model;
    earlier pgfcm._model;
    rules pgfcm._algorithm;
    flaw text;
BEGIN
    PERFORM pgfcm._require(
        model -> 'format' IN ('1', '2'),
        format('this is not a model of format 1 or 2: its format is %s', coalesce(model ->> 'format', 'missing')),
        hint);
    BEGIN
        imported := jsonb_populate_record(
            imported, model - '{id,owner,readers,source_schema,source_name,key,result_schema,copied}'::text[]);
    EXCEPTION WHEN data_exception THEN
        PERFORM pgfcm._require(false, format('the model is damaged: %s', SQLERRM), hint);
    END;
    PERFORM pgfcm._require_choice('algorithm', imported.algorithm, pgfcm._algorithms());
    rules := pgfcm._rules(imported.algorithm);
    flaw := pgfcm._flaw(imported, rules);
    PERFORM pgfcm._require(flaw IS NULL, format('the model is damaged in its %s', flaw), hint);

    imported.name := coalesce(name, imported.name);
    earlier := pgfcm._claim_name(imported.name);
    IF earlier.id IS NOT NULL AND replace IS NOT TRUE THEN
        RAISE EXCEPTION 'model % already exists', quote_literal(imported.name)
            USING ERRCODE = 'duplicate_object', HINT = 'Give another name, or replace => true.';
    ELSIF earlier.id IS NOT NULL THEN
        PERFORM pgfcm._drop_model(earlier);
    END IF;
    imported.id := gen_random_uuid();
    imported.owner := pgfcm._role_named(current_user);
    imported.readers := '{}';
    imported.limited_readers := NULL;
    imported.rule := rules.rule;
    imported.kernel := rules.kernel;
    PERFORM pgfcm._save(imported);
    RETURN imported.name;
END
$$;
