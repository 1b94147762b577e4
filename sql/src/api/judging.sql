-- How good a model is, and which k.

CREATE OR REPLACE FUNCTION pgfcm.evaluate(model text, label text = NULL, max_rows int = NULL, source regclass = NULL)
RETURNS TABLE (metric text, value float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._evaluate(model, label, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.evaluate IS 'Validity indices of a model and, with a column of known labels, its accuracy';

CREATE OR REPLACE FUNCTION pgfcm.choose_k(
    source regclass, k_min int = 2, k_max int = 10, algorithm text = 'fcm',
    columns text[] = NULL, exclude text[] = NULL, key text[] = NULL, m float8 = NULL,
    scale text = 'auto', missing text = 'skip', weight text = NULL, metric text = NULL, covariance text = 'full',
    seed int = 0, log text[] = NULL)
RETURNS TABLE (k int, objective float8, silhouette float8, davies_bouldin float8, calinski_harabasz float8,
               partition_coefficient float8, partition_entropy float8, xie_beni float8, log_likelihood float8,
               bic float8, separation float8, groups int, recommended boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._choose_k(
        source,
        jsonb_populate_record(NULL::pgfcm._options, jsonb_build_object(
            'k_min', k_min, 'k_max', k_max, 'algorithm', algorithm, 'columns', columns, 'exclude', exclude,
            'key', key, 'm', m, 'scale', scale, 'missing', missing, 'weight', weight, 'metric', metric,
            'covariance', covariance, 'seed', seed, 'log', log)),
        current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.choose_k IS 'Tries each k on a sample, and recommends one if the data has clusters';

CREATE OR REPLACE FUNCTION pgfcm.choose_segments(
    source regclass, k_min int = 2, k_max int = 10, algorithm text = 'fcm',
    columns text[] = NULL, exclude text[] = NULL, key text[] = NULL, m float8 = NULL,
    scale text = 'auto', missing text = 'skip', weight text = NULL, metric text = NULL, covariance text = 'full',
    seed int = 0, log text[] = NULL)
RETURNS TABLE (k int, smallest float8, largest float8, steadiness float8, useful boolean, chosen boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._choose_segments(
        source,
        jsonb_populate_record(NULL::pgfcm._options, jsonb_build_object(
            'k_min', k_min, 'k_max', k_max, 'algorithm', algorithm, 'columns', columns, 'exclude', exclude,
            'key', key, 'm', m, 'scale', scale, 'missing', missing, 'weight', weight, 'metric', metric,
            'covariance', covariance, 'seed', seed, 'log', log)),
        current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.choose_segments IS
    'How steady and how even the segments of each k are, and which a fit takes where choose_k recommends none';

CREATE OR REPLACE FUNCTION pgfcm.separation(model text, source regclass = NULL)
RETURNS TABLE (separation float8, groups int)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._separation(model, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.separation IS
    'The weakest gap between a model''s clusters, and how many natural groups the gaps set apart';
