-- Fitting a model.

-- The public functions note the caller's search_path, so they cannot pin their own. Their bodies are bound
-- when they are created, which makes that safe.
CREATE OR REPLACE FUNCTION pgfcm.fit(
    source regclass, k int = NULL, algorithm text = 'fcm',
    columns text[] = NULL, exclude text[] = NULL, key text[] = NULL,
    name text = NULL, schema name = NULL, replace boolean = false,
    m float8 = NULL, eps float8 = 1e-4, max_iter int = 300,
    scale text = 'auto', missing text = 'skip', weight text = NULL, metric text = NULL, covariance text = 'full',
    init text = 'auto', centroids float8[] = NULL, seed int = 0, method text = 'auto', store text = 'all',
    log text[] = NULL, k_min int = 2, k_max int = 10, min_size float8 = NULL, max_size float8 = NULL)
RETURNS text
LANGUAGE sql
RETURN pgfcm._fit(source,
                  ROW(k, algorithm, columns, exclude, key, name, schema, m, eps, max_iter, scale, missing, weight,
                      metric, covariance, init, centroids, seed, method, store, log, NULL, k_min, k_max,
                      min_size, max_size)::pgfcm._options,
                  replace, current_setting('search_path'), current_schemas(false));
COMMENT ON FUNCTION pgfcm.fit IS 'Clusters a table or a view, writes a table of results, and returns the model''s name';

CREATE OR REPLACE FUNCTION pgfcm.pgfcm(
    source regclass, k int, m float8 = NULL, eps float8 = 1e-4, columns text[] = NULL)
RETURNS text
LANGUAGE sql
RETURN pgfcm.fit(source, k, 'fcm', m => m, eps => eps, columns => columns, scale => 'none', metric => 'euclidean');
COMMENT ON FUNCTION pgfcm.pgfcm IS 'Fuzzy c-means on unscaled columns, as in the textbook';

CREATE OR REPLACE FUNCTION pgfcm.kmeans(source regclass, k int, eps float8 = 1e-4, columns text[] = NULL)
RETURNS text
LANGUAGE sql
RETURN pgfcm.fit(source, k, 'kmeans', eps => eps, columns => columns, scale => 'none', metric => 'euclidean');
COMMENT ON FUNCTION pgfcm.kmeans IS 'K-means on unscaled columns, as in the textbook';

CREATE OR REPLACE FUNCTION pgfcm.refit(model text, max_moved float8 = NULL) RETURNS text
LANGUAGE sql
RETURN pgfcm._refit(model, max_moved, current_setting('search_path'));
COMMENT ON FUNCTION pgfcm.refit IS
    'Fits a model again on its source as it is now, and keeps its k, columns, kinds of transform and cluster numbers';
