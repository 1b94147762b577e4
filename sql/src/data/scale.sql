-- From values in source units to points in engine units.

-- The layers for that. With usable_only, rows that the rule for missing values skips are dropped. Otherwise some of
-- their features are NULL, NaN or infinite, and with missing => 'mean' the column imputed is kept.
--
--   SELECT (s1::float8 - '5.8') * '0.5' AS x1, (s2::float8 - '3') * '0.5' AS x2
CREATE OR REPLACE FUNCTION pgfcm._scale(rows pgfcm._rows, space pgfcm._space, as_columns boolean, usable_only boolean)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    imputes CONSTANT boolean := pgfcm._imputes(space);
    terms text[] := pgfcm._transform_sql(space.transforms, rows.x);
    feature pgfcm._feature;
    l int := 0;
    extra text[] := '{}';
    extra_names text[] := '{}';
BEGIN
    FOREACH feature IN ARRAY space.features LOOP
        l := l + 1;
        terms[l] := '(' || terms[l] || ' - ' || pgfcm._literal(feature.origin) || ')'
                    || coalesce(' * ' || pgfcm._literal(nullif(feature.factor, 1)), '');
        IF imputes THEN
            terms[l] := format('CASE WHEN %s THEN %s ELSE %s END', pgfcm._finite_sql(rows.x[l]), terms[l],
                               pgfcm._literal(coalesce(feature.mean, 0)));
        END IF;
    END LOOP;
    IF imputes THEN
        terms[1] := format('CASE WHEN %s THEN %s END', pgfcm._usable_sql(rows, space), terms[1]);
    END IF;

    IF rows.weight IS NOT NULL THEN
        extra := extra || format('%s AS w', rows.weight);
        extra_names := extra_names || 'w'::text;
        rows.weight := 'w';
    END IF;
    IF space.missing = 'mean' AND NOT usable_only THEN
        extra := extra || format('%s AS imputed', (pgfcm._missing_sql(rows, space.features)).missing);
        extra_names := extra_names || 'imputed'::text;
    END IF;
    rows := pgfcm._embed_layers(rows, space, terms, as_columns, extra, extra_names);
    rows.filter := CASE WHEN usable_only THEN rows.is_complete END;
    RETURN rows;
END
$$;

-- The same for one row, whose missing values become the mean.
CREATE OR REPLACE FUNCTION pgfcm._to_engine(space pgfcm._space, point float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    feature pgfcm._feature;
    x float8[];
    l int := 0;
BEGIN
    point := pgfcm._transform_point(space.transforms, point);
    FOREACH feature IN ARRAY space.features LOOP
        l := l + 1;
        x[l] := CASE WHEN point[l] * 0 = 0 THEN pgfcm._flush((point[l] - feature.origin) * feature.factor)
                     ELSE coalesce(feature.mean, 0) END;
    END LOOP;
    RETURN pgfcm._embed(space.metric, space.features, x);
END
$$;

-- Whether the features are one vector that pgvector's functions can take as it is.
CREATE OR REPLACE FUNCTION pgfcm._is_unscaled_vector(features pgfcm._feature[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF NOT pgfcm._is_one_vector(features) THEN
        RETURN false;
    END IF;
    RETURN NOT EXISTS (SELECT FROM unnest(features) WHERE origin <> 0 OR factor <> 1);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._refuse_magnitude(what text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE EXCEPTION 'the values in % span too many orders of magnitude for their squares to fit a float8', what
        USING ERRCODE = 'numeric_value_out_of_range',
              HINT = 'Look for placeholders such as 1e300, and turn them into NULL.';
END
$$;
