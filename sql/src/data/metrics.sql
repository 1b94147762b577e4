-- Metrics. The engine knows only squared Euclidean distances, so a metric says where a row's point lies, where a
-- centroid may lie, and what distance users see. Under cosine, both lie on the unit sphere.

CREATE OR REPLACE FUNCTION pgfcm._metrics() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{euclidean,cosine}'::text[];

-- On a sphere, points are seen from its center, so engine units neither move nor stretch the scaled ones.
CREATE OR REPLACE FUNCTION pgfcm._is_spherical(metric text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN metric <> 'euclidean';

-- The point of one row, from its scaled features; NULL if it has none.
CREATE OR REPLACE FUNCTION pgfcm._embed(metric text, x float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN CASE metric WHEN 'cosine' THEN pgfcm._normalize(x) ELSE x END;

-- The same as layers, which leave the point as x.
CREATE OR REPLACE FUNCTION pgfcm._embed_layers(
    rows pgfcm._rows, metric text, terms text[], as_columns boolean, extra text[], extra_names text[])
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF metric = 'cosine' THEN
        terms := pgfcm._each('%s + ''1e-20'' - ''1e-20''', terms);  -- flushes what would underflow when squared
    END IF;
    rows := pgfcm._feature_layer(rows, CASE metric WHEN 'cosine' THEN 'y' ELSE 'x' END, terms, as_columns, extra);
    rows.keep := rows.keep || extra_names;
    IF metric = 'cosine' THEN
        rows := pgfcm._layer(
            rows, ARRAY[format('nullif(sqrt%s, ''0'') AS norm', pgfcm._sum(pgfcm._each('%1$s * %1$s', rows.x)))],
            rows.x_columns);
        rows := pgfcm._feature_layer(rows, 'x', pgfcm._each('%s / norm', rows.x), as_columns);
    END IF;
    RETURN rows;
END
$$;

-- The centroid of points with this mean.
CREATE OR REPLACE FUNCTION pgfcm._centroid(metric text, mean float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN pgfcm._is_spherical(metric) THEN coalesce(pgfcm._normalize(mean), mean) ELSE mean END;

-- The distance that users see, from the cost of the row's cluster and its squared distance q.
CREATE OR REPLACE FUNCTION pgfcm._reported_distance(kernel text, metric text, unit float8, best float8, q float8)
RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN metric = 'cosine' THEN best / 2 WHEN kernel = 'distance' THEN sqrt(best) * unit ELSE sqrt(q) END;

-- A centroid in source units. A cosine model's is a direction: it comes back with length 1 in scaled units.
CREATE OR REPLACE FUNCTION pgfcm._to_source(
    features pgfcm._feature[], transforms pgfcm._transform[], metric text, x float8[])
RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN pgfcm._untransform_point(transforms, ARRAY(
    SELECT CASE metric WHEN 'cosine' THEN center + x[ordinality::int] * scale
                       ELSE origin + x[ordinality::int] / factor END
    FROM unnest(features) WITH ORDINALITY ORDER BY ordinality));
