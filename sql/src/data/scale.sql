-- The layers that turn values into features in engine units.

-- Whether a model's distances are few enough to write out term by term. Planning grows with every term.
CREATE OR REPLACE FUNCTION pgfcm._is_unrolled(model pgfcm._model) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (model).k * cardinality((model).features)
       * CASE (model).covariance WHEN 'full' THEN (cardinality((model).features) + 1) / 2 ELSE 1 END <= 80000;

-- Columns are the fastest shape, but a layer holds 1,664 at most.
-- pgvector's operators are faster still, for round clusters of unscaled vectors.
CREATE OR REPLACE FUNCTION pgfcm._shape(model pgfcm._model, vector_schema text, carried int) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(model.features);
BEGIN
    RETURN CASE
        WHEN vector_schema IS NOT NULL AND model.covariance IS NULL AND coalesce(model.m, 1) <= 3
         AND NOT EXISTS (SELECT FROM unnest(model.features) WHERE origin <> 0 OR factor <> 1) THEN 'vector'
        WHEN d <= 800 AND carried + d + model.k <= 1600 AND pgfcm._is_unrolled(model) THEN 'columns'
        ELSE 'array' END;
END
$$;

-- The next step of the features: named prefix1, prefix2, ... or, in an array, just prefix.
CREATE OR REPLACE FUNCTION pgfcm._feature_layer(rows pgfcm._rows, prefix text, terms text[], extra text[] = '{}')
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF rows.shape = 'columns' THEN
        rows := pgfcm._layer(rows, pgfcm._each('%s AS ' || prefix || '%s', terms) || extra);
        rows.x := pgfcm._each(prefix || '%s', cardinality(terms));
    ELSE
        rows := pgfcm._layer(rows, format('ARRAY[%s] AS %s', pgfcm._list(terms), prefix) || extra);
        rows.x := pgfcm._each(prefix || '[%s]', cardinality(terms));
    END IF;
    RETURN rows;
END
$$;

-- With only_usable, rows that the rule for missing values skips are dropped. Otherwise their features, and so
-- their distances, are NULL, NaN or infinite, and with missing => 'mean' the column imputed is kept.
--
--   SELECT (s1::float8 - '5.8') * '0.5' AS x1, (s2::float8 - '3') * '0.5' AS x2
CREATE OR REPLACE FUNCTION pgfcm._scale(rows pgfcm._rows, model pgfcm._model, only_usable boolean = true)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    features CONSTANT pgfcm._feature[] := model.features;
    cosine CONSTANT boolean := model.metric = 'cosine';
    terms text[] := rows.x;
    term text;
    extra text[] := '{}';
    kept text[] := '{}';
BEGIN
    rows.shape := pgfcm._shape(model, rows.vector_schema, cardinality(rows.keep));
    rows.unrolled := pgfcm._is_unrolled(model);
    IF rows.weight IS NOT NULL THEN
        extra := extra || format('%s AS w', rows.weight);
        kept := kept || 'w'::text;
        rows.weight := 'w';
    END IF;
    IF model.missing = 'mean' AND NOT only_usable THEN
        extra := extra || format('%s AS imputed', CASE rows.shape WHEN 'vector' THEN '0'
                                                  ELSE (pgfcm._gaps_sql(rows, model)).gaps END);
        kept := kept || 'imputed'::text;
    END IF;

    IF rows.shape = 'vector' THEN
        -- This cast's function fetches an out-of-line vector, once.
        rows := pgfcm._layer(rows, format('%1$s.vector(s1::%1$s.vector, %2$s, false) AS %3$s', rows.vector_schema,
                                          cardinality(features), CASE WHEN cosine THEN 'y' ELSE 'x' END) || extra);
        rows.keep := rows.keep || kept;
        IF cosine THEN
            rows := pgfcm._layer(rows, ARRAY[format(
                'CASE WHEN %1$s.vector_norm(y) > ''0'' THEN %1$s.l2_normalize(y) END AS x', rows.vector_schema)]);
        END IF;
        rows.filter := CASE WHEN only_usable THEN 'x IS NOT NULL' END;
        RETURN rows;
    END IF;

    FOR l IN 1..cardinality(features) LOOP
        term := format('(%s - %s)%s', terms[l], pgfcm._literal(features[l].origin),
                       ' * ' || pgfcm._literal(nullif(features[l].factor, 1)));
        IF cosine THEN
            term := format('%s + ''1e-20'' - ''1e-20''', term);  -- flushes what would underflow when squared
        END IF;
        IF model.missing = 'mean' THEN
            term := format('CASE WHEN %s THEN %s ELSE %s END', pgfcm._finite_sql(terms[l]), term,
                           pgfcm._literal(coalesce(features[l].mean, 0)));
        END IF;
        IF model.missing = 'mean' AND l = 1 THEN
            term := format('CASE WHEN %s THEN %s END', pgfcm._usable_sql(rows, model), term);
        END IF;
        terms[l] := term;
    END LOOP;
    rows := pgfcm._feature_layer(rows, CASE WHEN cosine THEN 'y' ELSE 'x' END, terms, extra);
    rows.keep := rows.keep || kept;

    IF cosine THEN
        rows := pgfcm._layer(
            rows, ARRAY[format('nullif(sqrt%s, ''0'') AS norm', pgfcm._sum(pgfcm._each('%1$s * %1$s', rows.x)))],
            CASE rows.shape WHEN 'columns' THEN rows.x ELSE '{y}' END);
        rows := pgfcm._feature_layer(rows, 'x', pgfcm._each('%s / norm', rows.x));
    END IF;
    rows.filter := CASE WHEN only_usable THEN pgfcm._finite_sql(pgfcm._sum(rows.x)) END;
    RETURN rows;
END
$$;

-- The rows of a sample that is in engine units already, which the query takes as $1. They are numbered as i.
CREATE OR REPLACE FUNCTION pgfcm._sample_rows(model pgfcm._model, vector_schema text = NULL) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows := pgfcm._read_sample(cardinality(model.features));
BEGIN
    rows.shape := pgfcm._shape(model, vector_schema, 2);
    rows.unrolled := pgfcm._is_unrolled(model);
    rows.vector_schema := vector_schema;
    rows.keep := '{i}';
    IF rows.shape = 'columns' THEN
        rows := pgfcm._feature_layer(rows, 'x', rows.x, '{mass AS w}');
    ELSE
        rows := pgfcm._layer(rows, ARRAY['mass AS w', format(
            'a1%s AS x', CASE rows.shape WHEN 'vector' THEN format('::%s.vector', vector_schema) END)]);
        rows.x := pgfcm._each('x[%s]', cardinality(rows.x));
    END IF;
    rows.keep := '{i,w}';
    rows.weight := 'w';
    RETURN rows;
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

-- One point from source units to engine units, and back.
CREATE OR REPLACE FUNCTION pgfcm._to_engine(features pgfcm._feature[], metric text, point float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    feature pgfcm._feature;
    x float8[];
    l int := 0;
BEGIN
    FOREACH feature IN ARRAY features LOOP
        l := l + 1;
        x[l] := CASE WHEN point[l] * 0 = 0 THEN pgfcm._flush((point[l] - feature.origin) * feature.factor)
                     ELSE coalesce(feature.mean, 0) END;
    END LOOP;
    RETURN CASE metric WHEN 'cosine' THEN pgfcm._normalize(x) ELSE x END;
END
$$;

-- A cosine model's centroid is a direction: it comes back with length 1 in scaled units.
CREATE OR REPLACE FUNCTION pgfcm._to_source(features pgfcm._feature[], metric text, x float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT CASE metric WHEN 'cosine' THEN center + x[ordinality::int] * scale
                                ELSE origin + x[ordinality::int] / factor END
             FROM unnest(features) WITH ORDINALITY ORDER BY ordinality);
