-- Rows and clusters on the principal axes, in scaled units, for plots.

-- The axes as rows whose x is the direction, and whose w is the mean's coordinate on it.
CREATE OR REPLACE FUNCTION pgfcm._axes(model pgfcm._model, data pgfcm._data, dimensions int, max_rows int)
RETURNS pgfcm._row[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT ROW(component, pgfcm._dot(mean, loadings), loadings)::pgfcm._row
                 FROM pgfcm._principal_axes(model, data, dimensions, max_rows));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._on_axes(axes pgfcm._row[], unit float8, x float8[]) RETURNS float8[]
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
    model CONSTANT pgfcm._model := subject.model;
    data CONSTANT pgfcm._data := pgfcm._counted(model, subject.data);
    axes CONSTANT pgfcm._row[] := pgfcm._axes(model, data, dimensions, max_rows);
    copied CONSTANT text[] := pgfcm._identifying_columns(data.source);
    ample CONSTANT float8 := 1.3 * max_rows + 30;  -- enough that chance leaves max_rows
    level CONSTANT float8 := pgfcm._fair_fraction(model, data, ample);
    rows CONSTANT pgfcm._rows := pgfcm._members(model, data, level, copied);
BEGIN
    RETURN QUERY
    SELECT drawn.key, drawn.j, drawn.top, pgfcm._on_axes(axes, model.unit, drawn.x)
    FROM pgfcm._first_members(
             data.source, rows, copied,
             ARRAY[CASE model.rule WHEN 'nearest' THEN '''1''::float8' ELSE 'top' END, pgfcm._x_array(rows)],
             format('hashtextextended(ROW(%s)::text, %L::int8)',
                    pgfcm._list(rows.keep[:cardinality(copied)]), data.seed),
             coalesce(max_rows, data.rows),
             -- The copies of a few rows would fill the sample.
             only_distinct => (data.source).key = '{}' AND level = 1 AND data.rows > ample)
         AS drawn (key jsonb, j int, top float8, x float8[])
    ORDER BY drawn.key;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm.project(model text, dimensions int = 2, max_rows int = 5000, source regclass = NULL)
RETURNS TABLE (key jsonb, cluster int, membership float8, coordinates float8[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._project(model, dimensions, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.project IS 'A sample of the rows on their principal components, for plots';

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
    model CONSTANT pgfcm._model := subject.model;
    axes CONSTANT pgfcm._row[] := pgfcm._axes(model, pgfcm._counted(model, subject.data), dimensions, max_rows);
BEGIN
    RETURN QUERY
    SELECT c.ordinality::int, pgfcm._on_axes(axes, model.unit, c.centroid),
           CASE WHEN c.covariance IS NOT NULL THEN ARRAY(
               SELECT ARRAY(SELECT pgfcm._times_square(pgfcm._bilinear_form(c.covariance, a.x, b.x), model.unit)
                            FROM unnest(axes) AS b)
               FROM unnest(axes) AS a) END
    FROM unnest(model.clusters) WITH ORDINALITY AS c;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm.project_clusters(
    model text, dimensions int = 2, max_rows int = 5000, source regclass = NULL)
RETURNS TABLE (cluster int, center float8[], covariance float8[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._project_clusters(model, dimensions, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.project_clusters IS 'Each cluster''s center and covariance on the axes of pgfcm.project';

CREATE OR REPLACE FUNCTION pgfcm._components(
    model_name text, dimensions int, max_rows int, relation regclass, callers_path text)
RETURNS TABLE (component int, explained float8, loadings float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    data CONSTANT pgfcm._data := pgfcm._counted(subject.model, subject.data);
BEGIN
    RETURN QUERY
    SELECT axis.component, axis.explained, axis.loadings
    FROM pgfcm._principal_axes(subject.model, data, dimensions, max_rows) AS axis;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm.components(model text, dimensions int = 2, max_rows int = 5000, source regclass = NULL)
RETURNS TABLE (component int, explained float8, loadings float8[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._components(model, dimensions, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.components IS
    'The axes of pgfcm.project: each one''s share of the variance, and its direction';
