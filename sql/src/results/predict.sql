-- Scoring one row. Its statements are static, so that a trigger pays for no planning.

CREATE OR REPLACE FUNCTION pgfcm._predict(
    model pgfcm._model, point float8[],
    OUT cluster int, OUT membership float8, OUT memberships float8[], OUT distance float8, OUT imputed int)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    x float8[];
    c pgfcm._cluster;
    q float8[];
    costs float8[];
    best float8 := 'Infinity'::float8;
    values_in_all int;
    total float8 := 0;
    p CONSTANT float8 := pgfcm._sharpness(model.m);
    j int := 0;
BEGIN
    imputed := 0;
    IF pgfcm._is_within(point, 'Infinity') IS NOT TRUE THEN
        IF model.missing = 'error' THEN
            RAISE EXCEPTION 'the features hold NULL, NaN or infinity: %', point
                USING ERRCODE = 'null_value_not_allowed', HINT = 'This model was fitted with missing => ''error''.';
        END IF;
        SELECT count(*) FILTER (WHERE is_missing), count(*) INTO imputed, values_in_all
        FROM (SELECT bool_or((point[ordinality::int] * 0 = 0) IS NOT TRUE) AS is_missing
              FROM unnest(model.features) WITH ORDINALITY GROUP BY slot, element) AS value;
        IF model.missing = 'skip' OR 2 * imputed > values_in_all THEN
            RETURN;
        END IF;
    END IF;
    x := pgfcm._to_engine(pgfcm._space_of(model), point);
    IF x IS NULL THEN
        IF pgfcm._is_globe(model.metric) THEN
            PERFORM pgfcm._check_place(model.features, point, 'the row');
        END IF;
        RETURN;
    ELSIF 1e140::float8 < ANY (x) OR -1e140::float8 > ANY (x) THEN
        PERFORM pgfcm._refuse_magnitude(point::text);
    END IF;

    FOREACH c IN ARRAY model.clusters LOOP
        j := j + 1;
        q[j] := pgfcm._distance(x, c.centroid, c.whitener);
        costs[j] := coalesce(pgfcm._cost(model.kernel, q[j], c.gain, c.bias), q[j]);
        IF costs[j] < best THEN
            best := costs[j];
            cluster := j;
        END IF;
    END LOOP;
    -- Under bounded sizes a round cluster's cost includes its price, which is no part of the distance.
    distance := pgfcm._reported_distance(
        model.kernel, model.metric, model.unit, CASE WHEN model.covariance IS NULL THEN q[cluster] ELSE best END,
        q[cluster]);

    FOR t IN 1..j LOOP
        memberships[t] := CASE WHEN model.rule = 'nearest' THEN (t = cluster)::int
                               ELSE pgfcm._affinity(model.rule, costs[t], best, p) END;
        total := total + memberships[t];
    END LOOP;
    membership := 1 / total;
    memberships := pgfcm._times(membership, memberships);
END
$$;

-- A model's features from a row in JSON, rounded as the source's own types would round them.
CREATE OR REPLACE FUNCTION pgfcm._point_from_json(model pgfcm._model, given jsonb) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    feature pgfcm._feature;
    last_slot int := 0;
    value jsonb;
    word text;
    point float8[] := '{}';
BEGIN
    FOREACH feature IN ARRAY model.features LOOP
        IF feature.slot <> last_slot THEN
            last_slot := feature.slot;
            value := given -> feature.column_name;
            IF value IS NULL THEN
                SELECT field.value INTO value FROM jsonb_each(given) AS field
                WHERE lower(key) = lower(feature.column_name);
            END IF;
            IF value IS NULL THEN
                RAISE EXCEPTION 'the row has no field %', quote_literal(feature.column_name)
                    USING ERRCODE = 'undefined_column',
                          HINT = 'Give every feature of the model; a missing value is null.';
            ELSIF feature.element IS NOT NULL AND value <> 'null' THEN
                value := CASE jsonb_typeof(value) WHEN 'string' THEN (value #>> '{}')::jsonb ELSE value END;
                IF jsonb_array_length(value)
                   <> (SELECT max(f.element) FROM unnest(model.features) AS f WHERE f.slot = feature.slot)
                THEN
                    RAISE EXCEPTION 'field % has % elements, unlike the model''s',
                        quote_literal(feature.column_name), jsonb_array_length(value)
                        USING ERRCODE = 'array_subscript_error', HINT = 'pgfcm.features lists what the model takes.';
                END IF;
            END IF;
        END IF;
        word := CASE WHEN feature.element IS NULL THEN value #>> '{}' ELSE value ->> (feature.element - 1) END;
        -- JSON keeps the padding of a char(n), which is no part of its value.
        IF word LIKE '% '
           AND NOT EXISTS (SELECT FROM unnest(model.features) AS f WHERE f.slot = feature.slot AND f.level = word)
        THEN
            word := rtrim(word);
        END IF;
        point := array_append(point, CASE feature.kind
            WHEN 'category' THEN (word = feature.level COLLATE "C")::int
            WHEN 'boolean' THEN word::boolean::int
            WHEN 'timestamp' THEN date_part('epoch', word::timestamp)
            WHEN 'timestamptz' THEN date_part('epoch', word::timestamptz)
            WHEN 'interval' THEN date_part('epoch', word::interval)
            WHEN 'money' THEN CASE jsonb_typeof(value) WHEN 'string' THEN word::money::numeric ELSE word::numeric END
            WHEN 'number' THEN word::float8
            ELSE word::real END);
    END LOOP;
    RETURN point;
EXCEPTION WHEN invalid_text_representation OR invalid_datetime_format OR invalid_parameter_value THEN
    RAISE EXCEPTION 'field % cannot be %', quote_literal(feature.column_name), left(value::text, 100)
        USING ERRCODE = SQLSTATE, HINT = 'Give a value of the type that the column had in the fit, or null.';
END
$$;
