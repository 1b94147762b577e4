-- From a source and the user's options to a list of features, not yet scaled.

CREATE OR REPLACE FUNCTION pgfcm._vector_schema() RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector');

-- Those of the columns that hold nothing but NULL.
CREATE OR REPLACE FUNCTION pgfcm._null_columns(source pgfcm._source, names text[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    query text;
BEGIN
    -- The first row usually settles it.
    FOREACH query IN ARRAY ARRAY['SELECT ARRAY[%s] FROM (SELECT %s FROM %s LIMIT 1) AS source HAVING count(*) > 0',
                                 'SELECT ARRAY[%1$s] FROM %3$s'] LOOP
        EXIT WHEN names = '{}';
        names := pgfcm._select(NULL::text[], source, format(
            query,
            pgfcm._list(pgfcm._each('CASE WHEN pg_catalog.count(%1$I) = 0 THEN %1$L END', names)),
            pgfcm._list(pgfcm._each('%I', names)),
            source.sql));
        names := array_remove(names, NULL);
        IF names IS NULL THEN
            RAISE EXCEPTION '% is empty', pgfcm._qualified(source.relation)
                USING ERRCODE = 'data_exception', HINT = 'There must be rows to cluster.';
        END IF;
    END LOOP;
    RETURN names;
END
$$;

-- Whether a column has at least two values, and so few that they are categories and not names.
CREATE OR REPLACE FUNCTION pgfcm._has_few_levels(source pgfcm._source, name text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most CONSTANT int := 20;
BEGIN
    RETURN pgfcm._select(NULL::boolean, source, format(
        'SELECT count(*) BETWEEN 2 AND %3$s AND sum(size)::int8 >= 2 * count(*)
         FROM (SELECT count(*) AS size FROM %2$s WHERE %1$I IS NOT NULL GROUP BY %1$I::text COLLATE "C"
               LIMIT %3$s + 1) AS levels', name, source.sql, most));
END
$$;

-- The automatic choice. A source without numbers is clustered on its categories.
CREATE OR REPLACE FUNCTION pgfcm._default_columns(
    source pgfcm._source, weight text, exclude text[], OUT used text[], OUT left_out text[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT coalesce(array_agg(name ORDER BY number) FILTER (WHERE is_used), '{}'),
           array_agg(format('%s (%s)', name, reason) ORDER BY number) FILTER (WHERE NOT is_used)
    INTO used, left_out
    FROM (SELECT number, name, reason,
                 CASE WHEN bool_or(reason IS NULL) OVER () THEN reason IS NULL
                      WHEN kind IN ('category', 'boolean') AND reason = type_name
                       AND NOT pgfcm._looks_like_identifier(name) THEN pgfcm._has_few_levels(source, name)
                      ELSE false END AS is_used
          FROM pgfcm._column_choice(source.relation, source.key, weight, exclude)
          JOIN pgfcm._columns(source.relation) USING (name) OFFSET 0) AS choice;
END
$$;

-- The columns to use, and a sentence about that choice. The sparse ones are known to be mostly empty.
CREATE OR REPLACE FUNCTION pgfcm._choose_columns(
    source pgfcm._source, options pgfcm._options, sparse text[], OUT used text[], OUT note text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    exclude CONSTANT text[] := pgfcm._resolve_columns(source.relation, coalesce(options.exclude, '{}'));
    left_out text[];
    empty text[];
    packed text[];
BEGIN
    IF options.columns IS NULL THEN
        SELECT * INTO used, left_out FROM pgfcm._default_columns(
            source, (pgfcm._resolve_columns(source.relation, array_remove(ARRAY[options.weight], NULL)))[1], exclude);
    ELSE
        used := ARRAY(SELECT name FROM unnest(pgfcm._resolve_columns(source.relation, options.columns)) AS name
                      WHERE name <> ALL (exclude));
        PERFORM pgfcm._require(used <> '{}', 'columns names no column to use', 'Name at least one, or leave it out.');
    END IF;

    empty := pgfcm._null_columns(source, used);
    IF empty <> '{}' AND (options.columns IS NOT NULL OR empty = used) THEN
        RAISE EXCEPTION 'column % is NULL in every row', pgfcm._some(empty)
            USING ERRCODE = 'null_value_not_allowed', HINT = 'Cluster on columns that hold values.';
    END IF;
    used := ARRAY(SELECT name FROM unnest(used) AS name WHERE name <> ALL (empty || sparse));
    left_out := left_out || pgfcm._each('%s (all NULL)', empty) || pgfcm._each('%s (mostly empty)', sparse);

    IF options.columns IS NULL THEN
        PERFORM pgfcm._require(
            used <> '{}',
            format('%s has no numeric column to cluster on, and no text column of few values',
                   pgfcm._qualified(source.relation)),
            format('Left out: %s. Name the features with columns => ARRAY[...].', pgfcm._some(left_out)));
        packed := ARRAY(SELECT name FROM pgfcm._columns(source.relation)
                        WHERE name = ANY (used) AND (is_array OR kind = 'vector'));
        PERFORM pgfcm._require(
            cardinality(packed) <= 1,
            format('%s has several array or vector columns: %s',
                   pgfcm._qualified(source.relation), pgfcm._some(packed)),
            format('Say which to use, as in columns => ARRAY[%L].', packed[1]));
    END IF;
    note := concat('Used ', pgfcm._some(used), '.', ' Left out ' || nullif(pgfcm._some(left_out), '') || '.');
END
$$;

-- The length of the array or vector in a column.
CREATE OR REPLACE FUNCTION pgfcm._length_sql(kind text, column_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE kind WHEN 'vector' THEN format('%1$s.vector_dims(%2$s::%1$s.vector)', pgfcm._vector_schema(), column_sql)
                 ELSE format('pg_catalog.cardinality(%s)', column_sql) END;

-- Refuses a source with an array or a vector of another length than d.
CREATE OR REPLACE FUNCTION pgfcm._check_length(source pgfcm._source, name text, kind text, d int) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    length CONSTANT text := pgfcm._length_sql(kind, quote_ident(name));
    culprit text[];
BEGIN
    IF kind = 'vector' AND d = (SELECT atttypmod FROM pg_attribute WHERE attrelid = source.relation AND attname = name)
    THEN
        RETURN;
    END IF;
    culprit := pgfcm._select(NULL::text[], source, format(
        'SELECT ARRAY[ROW(%s)::text, %s::text] FROM %s WHERE %2$s <> %4$s %5$s LIMIT 1',
        pgfcm._list(pgfcm._each('%I', coalesce(nullif(source.key, '{}'), ARRAY[name]))), length, source.sql, d,
        CASE WHEN kind <> 'vector' THEN format('OR pg_catalog.array_ndims(%I) > 1', name) END));
    IF culprit IS NOT NULL THEN
        RAISE EXCEPTION 'row % has % elements in %, where others have %', left(culprit[1], 200), culprit[2], name, d
            USING ERRCODE = 'array_subscript_error',
                  HINT = 'Every array must have one dimension and the same length. Filter the others out in a view.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._unscaled_feature(name text, slot int, kind text) RETURNS pgfcm._feature
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    feature pgfcm._feature;
BEGIN
    SELECT name, name, slot, kind, 0, 1, 0, 1
    INTO feature.name, feature.column_name, feature.slot, feature.kind, feature.center, feature.scale,
         feature.origin, feature.factor;
    RETURN feature;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._features_of(source pgfcm._source, used text[]) RETURNS pgfcm._feature[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    date_pattern CONSTANT text := '^ *([0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2,4}([ T]|$)|$)';  -- or a blank
    features pgfcm._feature[] := '{}';
    feature pgfcm._feature;
    c record;
    levels text[];
    d int;
BEGIN
    FOR c IN SELECT columns.*, slot::int
             FROM unnest(used) WITH ORDINALITY AS wanted (name, slot)
             JOIN pgfcm._columns(source.relation) AS columns USING (name)
             ORDER BY slot
    LOOP
        IF c.kind IS NULL THEN
            RAISE EXCEPTION 'column % is of type %, which cannot be a feature', c.name, c.type_name
                USING ERRCODE = 'datatype_mismatch',
                      HINT = 'Use numbers, arrays of them, vectors, money, booleans, times, intervals, text or enums.';
        END IF;
        feature := pgfcm._unscaled_feature(c.name, c.slot, c.kind);

        IF c.is_array OR c.kind = 'vector' THEN
            -- The commonest length among the first rows, so that an error blames the odd one.
            d := pgfcm._select(NULL::int, source, format(
                'SELECT length FROM (SELECT %s AS length FROM %s WHERE %I IS NOT NULL LIMIT 25) AS first
                 GROUP BY length ORDER BY count(*) DESC, length DESC LIMIT 1',
                pgfcm._length_sql(c.kind, quote_ident(c.name)), source.sql, c.name));
            PERFORM pgfcm._require(d > 0, format('the arrays in column %s are empty', c.name),
                                   'Filter them out in a view.');
            PERFORM pgfcm._require_within('features', cardinality(features) + d, 4096, 'Reduce the dimensions first.');
            PERFORM pgfcm._check_length(source, c.name, c.kind, d);
            FOR element IN 1..d LOOP
                feature.name := format('%s[%s]', c.name, element);
                feature.element := element;
                features := features || feature;
            END LOOP;
        ELSIF c.kind = 'category' THEN
            levels := pgfcm._select(NULL::text[], source, format(
                'SELECT pg_catalog.array_agg(level ORDER BY level)
                 FROM (SELECT DISTINCT %1$I::text COLLATE "C" AS level
                       FROM %2$s WHERE %1$I IS NOT NULL LIMIT 101) AS levels',
                c.name, source.sql));
            IF cardinality(levels) > 100 THEN
                RAISE EXCEPTION 'column % has more than 100 different values, the limit for a text feature', c.name
                    USING ERRCODE = 'program_limit_exceeded',
                          HINT = CASE WHEN (SELECT bool_and(level ~ date_pattern) FROM unnest(levels) AS level)
                                      THEN format('Values such as %L were read as text, not as dates. Write them as '
                                                  'YYYY-MM-DD in a file, or convert them with to_date in a view.',
                                                  levels[1])
                                      ELSE 'Leave it out, or group its rare values in a view.' END;
            END IF;
            FOR i IN 1..cardinality(levels) LOOP
                feature.name := format('%s=%s', c.name, levels[i]);
                feature.level := levels[i];
                features := features || feature;
            END LOOP;
        ELSE
            features := features || feature;
        END IF;
    END LOOP;
    PERFORM pgfcm._require_within('features', cardinality(features), 4096, 'Use fewer columns.');
    RETURN features;
END
$$;

-- The columns behind a model's features; d counts an array's elements.
CREATE OR REPLACE FUNCTION pgfcm._feature_columns(features pgfcm._feature[])
RETURNS TABLE (slot int, name text, kind text, d int)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT f.slot, min(f.column_name), min(f.kind), max(f.element) FROM unnest(features) AS f GROUP BY f.slot
    ORDER BY f.slot;
END;

-- The features with their columns named as another source spells them. Refuses a source that cannot give them.
CREATE OR REPLACE FUNCTION pgfcm._adapt(features pgfcm._feature[], source pgfcm._source, model_name text)
RETURNS pgfcm._feature[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names CONSTANT text[] := pgfcm._resolve_columns(source.relation, pgfcm._column_names(features));
    feature pgfcm._feature;
    kinds text[];
    c record;
BEGIN
    FOR c IN SELECT wanted.slot, wanted.kind AS wanted, wanted.d, present.*
             FROM pgfcm._feature_columns(features) AS wanted
             JOIN pgfcm._columns(source.relation) AS present ON present.name = names[wanted.slot]
    LOOP
        IF ((c.kind = c.wanted OR ARRAY[c.kind, c.wanted] <@ '{number,real,vector}'
             OR c.wanted = 'money' AND c.kind IN ('number', 'real'))
            AND (c.d IS NOT NULL) = (c.is_array OR c.kind = 'vector')) IS NOT TRUE
        THEN
            RAISE EXCEPTION 'column % is of type %, unlike the one that model % was fitted on',
                c.name, c.type_name, quote_literal(model_name)
                USING ERRCODE = 'datatype_mismatch', HINT = 'Cast it in a view.';
        ELSIF c.d IS NOT NULL THEN
            PERFORM pgfcm._check_length(source, c.name, c.kind, c.d);
        END IF;
        kinds[c.slot] := c.kind;
    END LOOP;
    FOR l IN 1..cardinality(features) LOOP
        feature := features[l];
        feature.column_name := names[feature.slot];
        feature.kind := kinds[feature.slot];
        features[l] := feature;
    END LOOP;
    RETURN features;
END
$$;
