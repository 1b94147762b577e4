-- Places on the globe, for the haversine metric. Two features, latitude and longitude in degrees, become the three
-- coordinates of a point on the unit sphere: x toward longitude 0, y toward 90 east, and z toward the north pole.

-- A name in lower case with its word for a coordinate in a standard form: pickupLng becomes pickup_<lon>.
CREATE OR REPLACE FUNCTION pgfcm._coordinate_name(name text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    name := lower(regexp_replace(name COLLATE "C", '([a-z])([A-Z])', '\1_\2', 'g'));
    name := regexp_replace(name, 'latitude|(?<![a-z])lat(?![a-z])', '<lat>');
    RETURN regexp_replace(name, 'longitude|(?<![a-z])(lon|lng|long)(?![a-z])', '<lon>');
END
$$;

-- Which of two features is the latitude: the first, unless their names say otherwise. Stored models rely on the answer.
CREATE OR REPLACE FUNCTION pgfcm._latitude_feature(features pgfcm._feature[]) RETURNS int
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    first CONSTANT text := pgfcm._coordinate_name(features[1].name);
    second CONSTANT text := pgfcm._coordinate_name(features[2].name);
BEGIN
    RETURN CASE WHEN first LIKE '%<lat>%' OR second LIKE '%<lon>%' THEN 1
                WHEN first LIKE '%<lon>%' OR second LIKE '%<lat>%' OR first = 'x' AND second = 'y' THEN 2
                ELSE 1 END;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._are_two_numbers(features pgfcm._feature[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN cardinality(features) = 2 AND ARRAY[features[1].kind, features[2].kind] <@ '{number,real}';

-- Longitudes may be counted from -180 or from 0.
CREATE OR REPLACE FUNCTION pgfcm._is_on_globe(latitude float8, longitude float8) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN latitude BETWEEN -90::float8 AND 90::float8 AND longitude BETWEEN -180::float8 AND 360::float8;

-- A longitude within 180 degrees of a middle one. Nine decimals make -0.1 and 359.9 the very same number.
CREATE OR REPLACE FUNCTION pgfcm._longitude_near(longitude float8, middle float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN pgfcm._is_on_globe(0, longitude)
            THEN round((longitude - 360 * floor((longitude - middle + 180) / 360)) * 1e9) / 1e9
            ELSE longitude END;

-- Whether the features are named as one pair of coordinates, and most of a raw sample's points are in range.
CREATE OR REPLACE FUNCTION pgfcm._look_like_places(features pgfcm._feature[], points pgfcm._point[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    lat int;
    name text;
BEGIN
    IF NOT pgfcm._are_two_numbers(features) THEN
        RETURN false;
    END IF;
    lat := pgfcm._latitude_feature(features);
    name := pgfcm._coordinate_name(features[lat].name);
    RETURN name LIKE '%<lat>%' AND replace(name, '<lat>', '<lon>') = pgfcm._coordinate_name(features[3 - lat].name)
       AND (SELECT avg(pgfcm._is_on_globe(x[lat], x[3 - lat])::int) > 0.5 FROM unnest(points));
END
$$;

-- A sentence for a raw sample that has a latitude and a longitude among further features; otherwise NULL.
CREATE OR REPLACE FUNCTION pgfcm._flat_places_note(features pgfcm._feature[], points pgfcm._point[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names CONSTANT text[] := ARRAY(SELECT CASE WHEN element IS NULL THEN pgfcm._coordinate_name(name) END
                                   FROM unnest(features));
    lon int;
BEGIN
    FOR lat IN 1..cardinality(features) LOOP
        CONTINUE WHEN cardinality(features) = 2 OR (names[lat] LIKE '%<lat>%') IS NOT TRUE;
        lon := array_position(names, replace(names[lat], '<lat>', '<lon>'));
        IF pgfcm._look_like_places(ARRAY[features[lat], features[lon]],
                                   ARRAY(SELECT ROW(i, w, ARRAY[x[lat], x[lon]])::pgfcm._point FROM unnest(points)))
        THEN
            RETURN format('Took %1$s and %2$s as plain numbers, because there are other features. To cluster on the '
                          'globe, give fcm or kmeans columns => ARRAY[%1$L, %2$L], and any load as weight.',
                          features[lat].name, features[lon].name);
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

-- Coordinate 1, 2 or 3 of a place's point; NULL if it is out of range.
CREATE OR REPLACE FUNCTION pgfcm._globe_coordinate(axis int, latitude float8, longitude float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN pgfcm._is_on_globe(latitude, longitude)
            THEN CASE axis WHEN 1 THEN cosd(latitude) * cosd(longitude)
                           WHEN 2 THEN cosd(latitude) * sind(longitude)
                           ELSE sind(latitude) END END;

CREATE OR REPLACE FUNCTION pgfcm._globe_point(features pgfcm._feature[], place float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    lat CONSTANT int := pgfcm._latitude_feature(features);
BEGIN
    RETURN CASE WHEN pgfcm._is_on_globe(place[lat], place[3 - lat]) THEN ARRAY(
        SELECT pgfcm._globe_coordinate(axis, place[lat], place[3 - lat]) FROM generate_series(1, 3) AS axis) END;
END
$$;

-- The same as expressions.
CREATE OR REPLACE FUNCTION pgfcm._globe_terms(features pgfcm._feature[], place text[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT format('pgfcm._globe_coordinate(%s, %s, %s)', axis, place[lat], place[3 - lat])
             FROM pgfcm._latitude_feature(features) AS lat, generate_series(1, 3) AS axis ORDER BY axis);

CREATE OR REPLACE FUNCTION pgfcm._in_feature_order(features pgfcm._feature[], latitude float8, longitude float8)
RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN CASE pgfcm._latitude_feature(features) WHEN 1 THEN ARRAY[latitude, longitude]
                                              ELSE ARRAY[longitude, latitude] END;

-- The place in the direction of a point.
CREATE OR REPLACE FUNCTION pgfcm._globe_place(features pgfcm._feature[], x float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN pgfcm._in_feature_order(features, atan2d(x[3], sqrt(x[1] ^ 2 + x[2] ^ 2)), atan2d(x[2], x[1]));

-- The variances of latitude and longitude around a centroid, to first order, from those of the three coordinates.
-- Only a move to the north or the south changes z.
CREATE OR REPLACE FUNCTION pgfcm._globe_variances(features pgfcm._feature[], centroid float8[], variances float8[])
RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shrinkage CONSTANT float8 := greatest(centroid[1] ^ 2 + centroid[2] ^ 2, 1e-30);  -- of a parallel, squared
    total CONSTANT float8 := variances[1] + variances[2] + variances[3];
    north CONSTANT float8 := least(variances[3] / shrinkage, total);
    all_around CONSTANT float8 := 360 ^ 2 / 12;  -- the variance of longitudes that ring a pole
BEGIN
    RETURN pgfcm._in_feature_order(features, degrees(degrees(north)),
                                   least(degrees(degrees((total - north) / shrinkage)), all_around));
END
$$;

-- A point as a place in words, such as 17.81 S, 178.42 E.
CREATE OR REPLACE FUNCTION pgfcm._globe_words(features pgfcm._feature[], x float8[]) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format('%s %s, %s %s',
                      round(abs(place[lat])::numeric, 2), CASE WHEN place[lat] < 0 THEN 'S' ELSE 'N' END,
                      round(abs(place[3 - lat])::numeric, 2), CASE WHEN place[3 - lat] < 0 THEN 'W' ELSE 'E' END)
        FROM pgfcm._globe_place(features, x) AS place, pgfcm._latitude_feature(features) AS lat);

-- A space with its units. The features' mean, which fills in a missing one, is the middle of a raw sample's places.
CREATE OR REPLACE FUNCTION pgfcm._globe_space(space pgfcm._space, points pgfcm._point[]) RETURNS pgfcm._space
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    earth_radius CONSTANT float8 := 6371.0088;  -- the mean one, in kilometers
    features pgfcm._feature[] := space.features;
    lat CONSTANT int := pgfcm._latitude_feature(features);
    middle CONSTANT float8[] := pgfcm._globe_place(features, ARRAY(
        SELECT pgfcm._flush(avg(w * pgfcm._globe_coordinate(axis, pgfcm._flush(x[lat]), pgfcm._flush(x[3 - lat]))))
        FROM unnest(points), generate_series(1, 3) AS axis GROUP BY axis ORDER BY axis));
    feature pgfcm._feature;
BEGIN
    FOR l IN 1..2 LOOP
        feature := features[l];
        feature.mean := middle[l];
        features[l] := feature;
    END LOOP;
    space.features := features;
    space.transforms := '{}';
    space.unit := earth_radius;
    RETURN space;
END
$$;

-- Refuses a place with finite coordinates that are out of range. whose names it.
CREATE OR REPLACE FUNCTION pgfcm._check_place(features pgfcm._feature[], place float8[], whose text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    lat CONSTANT int := pgfcm._latitude_feature(features);
BEGIN
    IF pgfcm._is_within(place, 'Infinity') AND NOT pgfcm._is_on_globe(place[lat], place[3 - lat]) THEN
        RAISE EXCEPTION '% is not on the globe: % is % and % is %',
            whose, features[lat].name, place[lat], features[3 - lat].name, place[3 - lat]
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'A latitude is from -90 to 90, and a longitude from -180 to 360. Correct it or make it NULL, '
                         'or fit with metric => ''euclidean''.';
    END IF;
END
$$;

-- The same for a table's rows.
CREATE OR REPLACE FUNCTION pgfcm._check_places(data pgfcm._data) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    features CONSTANT pgfcm._feature[] := (data.space).features;
    lat CONSTANT int := pgfcm._latitude_feature(features);
    rows CONSTANT pgfcm._rows := pgfcm._read(
        data, coalesce(nullif((data.source).key, '{}'), pgfcm._column_names(features)));
    culprit CONSTANT text[] := pgfcm._select(NULL::text[], data.source, format(
        'SELECT ARRAY[ROW(%s)::text, %s::text] FROM %s WHERE %s AND NOT pgfcm._is_on_globe(%s, %s) LIMIT 1',
        pgfcm._list(rows.keep), rows.x_array, pgfcm._from(rows), rows.is_complete, rows.x[lat], rows.x[3 - lat]));
BEGIN
    PERFORM pgfcm._check_place(features, culprit[2]::float8[], 'row ' || left(culprit[1], 200));
END
$$;
