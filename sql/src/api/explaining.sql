-- What the clusters are like.

CREATE OR REPLACE FUNCTION pgfcm.clusters(model text)
RETURNS TABLE (cluster int, size bigint, share float8, centroid float8[], summary text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._clusters(model);
END;
COMMENT ON FUNCTION pgfcm.clusters IS 'Each cluster''s size, centroid and summary in words. Reads no row of the source';

CREATE OR REPLACE FUNCTION pgfcm.describe(model text, max_rows int = NULL, source regclass = NULL)
RETURNS TABLE (cluster int, feature text, mean float8, stddev float8, overall_mean float8, deviation float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._describe(model, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.describe IS
    'Each feature''s mean and standard deviation in each cluster, in the source''s units';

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
