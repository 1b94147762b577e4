-- Rows and clusters on the principal axes, in scaled units, for plots.

-- The axes as rows whose x is the direction, and whose w is the mean's coordinate on it.
CREATE OR REPLACE FUNCTION pgfcm._axes(clustering pgfcm._clustering, data pgfcm._data, dimensions int, max_rows int)
RETURNS pgfcm._point[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT ROW(component, pgfcm._dot(mean, loadings), loadings)::pgfcm._point
                 FROM pgfcm._principal_axes(clustering, data, dimensions, max_rows));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._on_axes(axes pgfcm._point[], unit float8, x float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    coordinates float8[];
BEGIN
    FOR i IN 1..cardinality(axes) LOOP
        coordinates[i] := (pgfcm._dot(x, axes[i].x) - axes[i].w) * unit;
    END LOOP;
    RETURN coordinates;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._project(
    model_name text, dimensions int, max_rows int, relation regclass, callers_path text)
RETURNS TABLE (key jsonb, cluster int, membership float8, coordinates float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    clustering CONSTANT pgfcm._clustering := subject.clustering;
    data CONSTANT pgfcm._data := pgfcm._counted(subject.data);
    axes CONSTANT pgfcm._point[] := pgfcm._axes(clustering, data, dimensions, max_rows);
    ample CONSTANT float8 := 1.3 * max_rows + 30;  -- enough that chance leaves max_rows
    part CONSTANT pgfcm._data := pgfcm._fair_part(data, ample);
BEGIN
    RETURN QUERY
    SELECT drawn.key, drawn.j, drawn.top, pgfcm._on_axes(axes, clustering.unit, drawn.x)
    FROM pgfcm._select_rows(data.source, pgfcm._first_members_sql(
             part, clustering, '{membership,x}', '{membership,x}',
             format('hashtextextended(ROW(%%s)::text, %L::int8)', data.seed), coalesce(max_rows, data.rows),
             -- The copies of a few rows would fill the sample.
             only_distinct => (data.source).key = '{}' AND NOT part.is_sample AND data.rows > ample))
         AS drawn (key jsonb, j int, top float8, x float8[])
    ORDER BY drawn.key;
END
$$;

-- aᵀ S b for a covariance S.
CREATE OR REPLACE FUNCTION pgfcm._bilinear_form(matrix float8[], a float8[], b float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (pgfcm._quadratic_form(matrix, pgfcm._plus(a, 1, b)) - pgfcm._quadratic_form(matrix, pgfcm._plus(a, -1, b))) / 4;

CREATE OR REPLACE FUNCTION pgfcm._project_clusters(
    model_name text, dimensions int, max_rows int, relation regclass, callers_path text)
RETURNS TABLE (cluster int, center float8[], covariance float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    clustering CONSTANT pgfcm._clustering := subject.clustering;
    axes CONSTANT pgfcm._point[] := pgfcm._axes(clustering, pgfcm._counted(subject.data), dimensions, max_rows);
BEGIN
    RETURN QUERY
    SELECT c.ordinality::int, pgfcm._on_axes(axes, clustering.unit, c.centroid),
           CASE WHEN c.covariance IS NOT NULL THEN ARRAY(
               SELECT ARRAY(SELECT pgfcm._times_square(pgfcm._bilinear_form(c.covariance, a.x, b.x), clustering.unit)
                            FROM unnest(axes) AS b)
               FROM unnest(axes) AS a) END
    FROM unnest(clustering.clusters) WITH ORDINALITY AS c;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._components(
    model_name text, dimensions int, max_rows int, relation regclass, callers_path text)
RETURNS TABLE (component int, explained float8, loadings float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    data CONSTANT pgfcm._data := pgfcm._counted(subject.data);
BEGIN
    RETURN QUERY
    SELECT axis.component, axis.explained, axis.loadings
    FROM pgfcm._principal_axes(subject.clustering, data, dimensions, max_rows) AS axis;
END
$$;
