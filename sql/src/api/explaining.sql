-- What the clusters are like.

CREATE OR REPLACE FUNCTION pgfcm.clusters(model text)
RETURNS TABLE (cluster int, size bigint, share float8, centroid float8[], summary text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._clusters(model);
END;
COMMENT ON FUNCTION pgfcm.clusters IS 'Each cluster''s size, centroid and summary in words. Reads no row of the source';

CREATE OR REPLACE VIEW pgfcm.columns AS
SELECT model.name AS model, c.name AS column_name,
       CASE WHEN pgfcm._is_embedding(c.kind, c.d, model.metric) THEN 'embedding'
            WHEN c.d IS NOT NULL THEN 'array'
            WHEN pgfcm._is_globe(model.metric)
                THEN CASE c.slot WHEN pgfcm._latitude_feature(model.features) THEN 'latitude' ELSE 'longitude' END
            WHEN c.kind = 'real' THEN 'number'
            WHEN c.kind = 'timestamptz' THEN 'timestamp'
            ELSE c.kind END AS kind,
       CASE WHEN c.d IS NOT NULL THEN 'float8[]'
            WHEN c.kind IN ('number', 'real') THEN 'float8'
            WHEN c.kind = 'category' THEN 'text'
            ELSE c.kind END AS type,
       nullif(ARRAY(SELECT level FROM unnest(model.features) WHERE slot = c.slot AND level IS NOT NULL), '{}') AS levels
FROM pgfcm._named_models AS model, pgfcm._feature_columns(model.features) AS c;
COMMENT ON VIEW pgfcm.columns IS 'The columns that a model uses, and what it takes each for';

CREATE OR REPLACE FUNCTION pgfcm.describe(model text, max_rows int = NULL, source regclass = NULL)
RETURNS TABLE (cluster int, feature text, mean float8, stddev float8, overall_mean float8, deviation float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._describe(model, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.describe IS
    'Each feature''s mean and standard deviation in each cluster, in the source''s units';

CREATE OR REPLACE FUNCTION pgfcm.profile(
    model text, columns text[] = NULL, max_rows int = 100000, source regclass = NULL)
RETURNS TABLE (cluster int, column_name text, median float8, mean float8, overall_median float8, typical text,
               overall_mean float8, overall_typical text, deviation float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._profile(model, columns, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.profile IS
    'What is typical of each cluster and of all rows, also in columns that the fit did not use';

CREATE OR REPLACE FUNCTION pgfcm.exemplars(model text, n int = 3, source regclass = NULL)
RETURNS TABLE (cluster int, key jsonb, distance float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._exemplars(model, n, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.exemplars IS 'Each cluster''s most typical rows, the nearest to its centroid first';

CREATE OR REPLACE FUNCTION pgfcm.topics(
    model text, text_column text, n int = 5, config regconfig = 'english', max_rows int = 100000,
    source regclass = NULL)
RETURNS TABLE (cluster int, terms text[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._topics(model, text_column, n, config, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.topics IS 'The words that set each cluster''s texts apart';

CREATE OR REPLACE FUNCTION pgfcm.outliers(model text, fraction float8 = 0.01, source regclass = NULL)
RETURNS TABLE (key jsonb, cluster int, score float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._outliers(model, fraction, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.outliers IS 'The rows farthest from their cluster, in units of its own spread; worst first';

CREATE OR REPLACE FUNCTION pgfcm.project(model text, dimensions int = 2, max_rows int = 5000, source regclass = NULL)
RETURNS TABLE (key jsonb, cluster int, membership float8, coordinates float8[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._project(model, dimensions, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.project IS 'A sample of the rows on their principal components, for plots';

CREATE OR REPLACE FUNCTION pgfcm.project_clusters(
    model text, dimensions int = 2, max_rows int = 5000, source regclass = NULL)
RETURNS TABLE (cluster int, center float8[], covariance float8[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._project_clusters(model, dimensions, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.project_clusters IS 'Each cluster''s center and covariance on the axes of pgfcm.project';

CREATE OR REPLACE FUNCTION pgfcm.components(model text, dimensions int = 2, max_rows int = 5000, source regclass = NULL)
RETURNS TABLE (component int, explained float8, loadings float8[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._components(model, dimensions, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.components IS
    'The axes of pgfcm.project: each one''s share of the variance, and its direction';
