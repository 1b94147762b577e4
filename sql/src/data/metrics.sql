-- Metrics. The engine knows only squared Euclidean distances, so a metric says where a row's point lies, where a
-- centroid may lie, and what distance users see. Under cosine and haversine, both lie on the unit sphere.

CREATE OR REPLACE FUNCTION pgfcm._metrics() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{euclidean,cosine,haversine}'::text[];

-- The metric of a fit, given its raw sample. Places are recognized unless the options ask for what a sphere rules out.
CREATE OR REPLACE FUNCTION pgfcm._choose_metric(options pgfcm._options, raw pgfcm._data, for_ellipsoids boolean)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    features CONSTANT pgfcm._feature[] := (raw.space).features;
    rescales CONSTANT boolean := options.scale NOT IN ('auto', 'none') OR coalesce(options.log, '{}') <> '{}';
BEGIN
    IF options.metric = 'haversine' THEN
        PERFORM pgfcm._require(
            pgfcm._are_two_numbers(features),
            format('the haversine metric takes two numbers, not %s',
                   pgfcm._some(ARRAY(SELECT name FROM unnest(features)))),
            'Name them, as in columns => ARRAY[''latitude'', ''longitude''].');
        PERFORM pgfcm._require(NOT rescales, 'the haversine metric takes degrees as they are',
                               'Leave scale and log out.');
    END IF;
    RETURN coalesce(options.metric, CASE
        WHEN NOT rescales AND NOT for_ellipsoids AND pgfcm._look_like_places(features, raw.points) THEN 'haversine'
        ELSE 'euclidean' END);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._compares_directions(metric text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN metric = 'cosine';

-- Whether points are places. Their features are not scaled, and one engine unit is the earth's radius.
CREATE OR REPLACE FUNCTION pgfcm._is_globe(metric text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN metric = 'haversine';

-- The number of a point's coordinates; NULL if the features do not suit the metric.
CREATE OR REPLACE FUNCTION pgfcm._dimensions(metric text, features pgfcm._feature[]) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN metric <> 'haversine' THEN cardinality(features) WHEN pgfcm._are_two_numbers(features) THEN 3 END;

-- Refuses a table with a row whose values the metric does not allow.
CREATE OR REPLACE FUNCTION pgfcm._check_domain(data pgfcm._data) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (data.space).metric = 'haversine' THEN
        PERFORM pgfcm._check_places(data);
    END IF;
END
$$;

-- On a sphere, points are seen from its center, so engine units neither move nor stretch the scaled ones.
CREATE OR REPLACE FUNCTION pgfcm._is_spherical(metric text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN metric <> 'euclidean';

-- The point of one row, from its scaled features; NULL if it has none.
CREATE OR REPLACE FUNCTION pgfcm._embed(metric text, features pgfcm._feature[], x float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN CASE metric WHEN 'cosine' THEN pgfcm._normalize(x)
                   WHEN 'haversine' THEN pgfcm._globe_point(features, x)
                   ELSE x END;

-- The same as layers, which leave the point as x.
CREATE OR REPLACE FUNCTION pgfcm._embed_layers(
    rows pgfcm._rows, space pgfcm._space, terms text[], as_columns boolean, extra text[], extra_names text[])
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF space.metric = 'euclidean' THEN
        rows := pgfcm._feature_layer(rows, 'x', terms, as_columns, extra);
    ELSE
        terms := pgfcm._each('%s + ''1e-20'' - ''1e-20''', terms);  -- flushes what would underflow when squared
        rows := pgfcm._feature_layer(rows, 'y', terms, as_columns OR space.metric = 'haversine', extra);
    END IF;
    rows.keep := rows.keep || extra_names;
    IF space.metric = 'haversine' THEN
        rows := pgfcm._feature_layer(rows, 'x', pgfcm._globe_terms(space.features, rows.x), as_columns);
    ELSIF space.metric = 'cosine' THEN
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
RETURN CASE WHEN metric = 'cosine' THEN best / 2
            WHEN metric = 'haversine' THEN 2 * unit * asin(CASE WHEN best > 4 THEN 1 ELSE sqrt(best) / 2 END)
            WHEN kernel = 'distance' THEN sqrt(best) * unit
            ELSE sqrt(q) END;

-- The other way, for a round cluster: SQL for the squared distance from the column distance.
CREATE OR REPLACE FUNCTION pgfcm._q_from_result_sql(metric text, unit float8) RETURNS text
LANGUAGE sql STABLE
RETURN CASE metric
    WHEN 'cosine' THEN '2 * distance'
    WHEN 'euclidean' THEN format('(distance%1$s) * (distance%1$s)', ' / ' || pgfcm._literal(nullif(unit, 1))) END;

-- A centroid in source units. A cosine model's is a direction: it comes back with length 1 in scaled units.
CREATE OR REPLACE FUNCTION pgfcm._to_source(
    features pgfcm._feature[], transforms pgfcm._transform[], metric text, x float8[])
RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN CASE metric
    WHEN 'haversine' THEN pgfcm._globe_place(features, x)
    ELSE pgfcm._untransform_point(transforms, ARRAY(
        SELECT CASE metric WHEN 'cosine' THEN center + x[ordinality::int] * scale
                           ELSE origin + x[ordinality::int] / factor END
        FROM unnest(features) WITH ORDINALITY ORDER BY ordinality)) END;

-- The size of one engine unit of each feature at a centroid, in the source's units.
CREATE OR REPLACE FUNCTION pgfcm._steps(
    features pgfcm._feature[], transforms pgfcm._transform[], metric text, centroid float8[])
RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT CASE metric WHEN 'cosine' THEN f.scale ELSE 1 / f.factor END
                    * pgfcm._stretch(t.kind, t.pivot, t.width, place[f.ordinality::int])
             FROM pgfcm._to_source(features, transforms, metric, centroid) AS place,
                  unnest(features) WITH ORDINALITY AS f LEFT JOIN unnest(transforms) AS t ON t.l = f.ordinality
             ORDER BY f.ordinality);

-- Each feature's variance in the source's units, from those of a cluster's points.
CREATE OR REPLACE FUNCTION pgfcm._source_variances(
    features pgfcm._feature[], transforms pgfcm._transform[], metric text, centroid float8[], variances float8[])
RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN CASE metric
    WHEN 'haversine' THEN pgfcm._globe_variances(features, centroid, variances)
    ELSE ARRAY(
        SELECT pgfcm._times_square(variance, step)
        FROM unnest(variances, pgfcm._steps(features, transforms, metric, centroid)) AS feature (variance, step)) END;

-- Which feature is the longitude; NULL unless the points are places.
CREATE OR REPLACE FUNCTION pgfcm._longitude_feature(metric text, features pgfcm._feature[]) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN CASE metric WHEN 'haversine' THEN 3 - pgfcm._latitude_feature(features) END;

-- After how much each feature repeats itself, as a longitude does; NULL for one that does not.
CREATE OR REPLACE FUNCTION pgfcm._periods(space pgfcm._space) RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN CASE (space).metric WHEN 'haversine' THEN pgfcm._in_feature_order((space).features, NULL, 360) END;

-- The same value, give or take whole periods, that is nearest to another.
CREATE OR REPLACE FUNCTION pgfcm._wrapped(value float8, near float8, period float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN value - coalesce(period * round((value - near) / period), 0);
