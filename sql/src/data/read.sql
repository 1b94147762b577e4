-- The bottom layers of a query: the source's columns as s1, s2, ..., and each feature's value in source units.

-- The expression for a feature's value, such as s1::float8, a1[3] or (s2 = 'red')::int::float8.
CREATE OR REPLACE FUNCTION pgfcm._value_sql(feature pgfcm._feature) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN (feature).element IS NOT NULL THEN format('a%s[%s]', (feature).slot, (feature).element)
    WHEN (feature).kind = 'category'
        THEN format('(s%s::text COLLATE "C" = %L)::int::float8', (feature).slot, (feature).level)
    WHEN (feature).kind = 'boolean' THEN format('s%s::boolean::int::float8', (feature).slot)
    WHEN (feature).kind = 'timestamp' THEN format('date_part(''epoch'', s%s::timestamp)', (feature).slot)
    WHEN (feature).kind = 'timestamptz' THEN format('date_part(''epoch'', s%s::timestamptz)', (feature).slot)
    WHEN (feature).kind = 'interval' THEN format('date_part(''epoch'', s%s::interval)', (feature).slot)
    WHEN (feature).kind = 'money' THEN format('s%s::money::numeric::float8', (feature).slot)
    ELSE format('s%s::float8', (feature).slot) END;

-- Whether a column has a finite value. values_sql are those of its features.
CREATE OR REPLACE FUNCTION pgfcm._has_value_sql(slot int, kind text, is_array boolean, values_sql text[]) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN kind IN ('category', 'boolean', 'vector') THEN format('s%s IS NOT NULL', slot)
            WHEN is_array THEN pgfcm._within_sql('a' || slot::text, 'Infinity')
            ELSE pgfcm._finite_sql(values_sql[1]) END;

-- Whether a weight is one that sums can take.
CREATE OR REPLACE FUNCTION pgfcm._is_valid_weight(weight float8) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN weight BETWEEN 1e-30::float8 AND 1e30::float8 OR weight = 0;

CREATE OR REPLACE FUNCTION pgfcm._require_valid_weights(count bigint, weight_column text, example float8) RETURNS void
LANGUAGE sql STABLE
RETURN pgfcm._require(count = 0,
                      format('column %s holds the weight %s', weight_column, coalesce(example::text, 'NULL')),
                      'A weight must be 0 or between 1e-30 and 1e30, and cannot be negative or NULL.');

CREATE OR REPLACE FUNCTION pgfcm._column_names(features pgfcm._feature[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT name FROM pgfcm._feature_columns(features));
END
$$;

-- Whether the features are the elements of one column, and of nothing else.
CREATE OR REPLACE FUNCTION pgfcm._is_one_array(features pgfcm._feature[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(features[cardinality(features)].element = cardinality(features), false);

CREATE OR REPLACE FUNCTION pgfcm._is_one_vector(features pgfcm._feature[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN pgfcm._is_one_array(features) AND features[1].kind = 'vector';

-- A seeded hash of a row's key or, without one, of its features' columns.
CREATE OR REPLACE FUNCTION pgfcm._hash_sql(source pgfcm._source, feature_columns text[], seed int) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names CONSTANT text[] := coalesce(nullif(source.key, '{}'), feature_columns);
    hash text;
BEGIN
    SELECT CASE WHEN count(*) = 1 AND bool_and(type = ANY ('{int2,int4,int8}'::regtype[]))
                THEN format('hashint8extended(source.%I::int8, %L::int8)', min(name), seed)
                ELSE format('pg_catalog.hash_record_extended(ROW(%s), %L::int8)',
                            string_agg(format('source.%I%s', name, to_hashable), ', ' ORDER BY number), seed) END
    INTO hash
    FROM (SELECT number, name, kind, type FROM pgfcm._columns(source.relation)
          UNION ALL
          SELECT 1, 'key', CASE WHEN source.key_type <> 'text'::regtype THEN 'number' END, source.key_type
          WHERE source.key_type IS NOT NULL) AS columns,
         LATERAL (SELECT CASE WHEN kind = 'vector' THEN '::real[]'
                              WHEN kind = 'money' THEN '::numeric'
                              WHEN kind = 'category' OR kind IS NULL AND type <> 'uuid'::regtype
                                  THEN '::text COLLATE "C"' END) AS casts (to_hashable)
    WHERE name = ANY (names);
    RETURN hash;
END
$$;

-- The features' values, on rows that have their columns as s1, s2, ... and pass on the columns in carry too.
CREATE OR REPLACE FUNCTION pgfcm._values(rows pgfcm._rows, features pgfcm._feature[], carry text[])
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fetches text[];
    numbers text[];
    others text[];
BEGIN
    rows.x := ARRAY(SELECT pgfcm._value_sql(feature) FROM unnest(features) AS feature);
    rows.x_array := CASE WHEN pgfcm._is_one_array(features) THEN 'a1' ELSE format('ARRAY[%s]', pgfcm._list(rows.x)) END;
    -- An array is fetched and unpacked once, not once for each element. All plain numbers are tested by one sum.
    SELECT array_agg(format('CASE WHEN %s = %s THEN (s%s%s::float8[])[:] END AS a%3$s',
                            pgfcm._length_sql(kind, 's' || slot), d, slot,
                            CASE kind WHEN 'vector' THEN '::real[]' END) ORDER BY slot) FILTER (WHERE d IS NOT NULL),
           array_agg(rows.x[first] ORDER BY slot) FILTER (WHERE is_number),
           array_agg(pgfcm._has_value_sql(slot, kind, d IS NOT NULL, NULL) ORDER BY slot) FILTER (WHERE NOT is_number)
    INTO fetches, numbers, others
    FROM (SELECT slot, min(kind) AS kind, max(element) AS d, min(ordinality)::int AS first,
                 max(element) IS NULL AND min(kind) NOT IN ('category', 'boolean') AS is_number
          FROM unnest(features) WITH ORDINALITY GROUP BY slot) AS columns;
    rows.is_complete := format('(%s)', array_to_string(
        others || CASE WHEN numbers IS NOT NULL THEN pgfcm._finite_sql(pgfcm._sum(numbers)) END, ' AND '));
    RETURN CASE WHEN fetches IS NULL THEN rows ELSE pgfcm._layer(rows, fetches, carry) END;
END
$$;

-- Whether a row has a finite value beyond one of the fences; x are its features.
CREATE OR REPLACE FUNCTION pgfcm._is_stray_sql(fences pgfcm._fence[], x text[]) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format('((%s) IS TRUE)', string_agg(
                   format('%s NOT BETWEEN %s AND %s AND %s',
                          x[l], pgfcm._literal(low), pgfcm._literal(high), pgfcm._finite_sql(x[l])),
                   ' OR '))
        FROM unnest(fences));

-- Reads the features of a table or a fraction of it, and the carried columns, which become rows.keep in their order.
-- The condition is on the table, which it calls source.
--
--   (SELECT source.height AS s1, source.width AS s2, source.id AS s3 FROM public.t AS source) AS source
CREATE OR REPLACE FUNCTION pgfcm._read(
    data pgfcm._data, carried text[] = '{}', is_lateral boolean = false, condition text = NULL)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    source CONSTANT pgfcm._source := data.source;
    space CONSTANT pgfcm._space := data.space;
    names text[] := pgfcm._column_names(space.features);
    rows pgfcm._rows;
    name text;
BEGIN
    IF data.fraction < 1 THEN
        condition := concat_ws(' AND ', condition, format(
            '%s < %L::int8',
            pgfcm._hash_sql(source, names, data.seed), ((data.fraction - 0.5) * 2::float8 ^ 64)::bigint));
    END IF;
    FOREACH name IN ARRAY array_remove(carried || space.weight_column, NULL) LOOP
        IF name <> ALL (names) THEN
            names := names || name;
        END IF;
    END LOOP;
    rows := pgfcm._rows_from(
        format('(SELECT %s FROM %s AS source%s) AS source',
               pgfcm._list(pgfcm._each('source.%I AS s%s', names)), source.sql, ' WHERE ' || condition),
        is_lateral OR source.distribution_column IS NOT NULL);
    IF space.fences <> '{}' THEN
        rows.sql := format('(SELECT * FROM %s WHERE NOT %s) AS source', rows.sql, pgfcm._is_stray_sql(
            space.fences, ARRAY(SELECT pgfcm._value_sql(feature) FROM unnest(space.features) AS feature)));
    END IF;
    FOREACH name IN ARRAY carried LOOP
        rows.keep := rows.keep || ('s' || array_position(names, name));
    END LOOP;
    IF space.weight_column IS NOT NULL THEN
        rows.weight := format('s%s::float8', array_position(names, space.weight_column));
    END IF;
    RETURN pgfcm._values(rows, space.features, pgfcm._each('s%s', cardinality(names)));
END
$$;

-- The same for points of d features, which an expression gives. They are numbered as i.
CREATE OR REPLACE FUNCTION pgfcm._read_points(d int, points text = '$1') RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows := pgfcm._rows_from(format($sql$(SELECT (r).i, (r).w AS mass, (r).x[:] AS a1
FROM (SELECT pg_catalog.unnest(%s) AS r) AS points OFFSET '0'::int8) AS points$sql$, points));
BEGIN
    rows.weight := 'mass';
    RETURN pgfcm._features_in(rows, 'a1', d, as_columns => false);
END
$$;

-- How many of a row's values are missing, and how many it has. A category counts once.
CREATE OR REPLACE FUNCTION pgfcm._missing_sql(
    rows pgfcm._rows, features pgfcm._feature[], OUT missing text, OUT total int)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT pgfcm._sum(array_agg(format('CASE WHEN %s THEN 0 ELSE 1 END', pgfcm._finite_sql(rows.x[l])) ORDER BY l)),
           count(*)
    INTO missing, total
    FROM (SELECT min(ordinality)::int AS l FROM unnest(features) WITH ORDINALITY GROUP BY slot, element) AS value;
END
$$;

-- Whether missing values are filled in. A vector has all of its elements or none.
CREATE OR REPLACE FUNCTION pgfcm._imputes(space pgfcm._space) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (space).missing = 'mean' AND NOT pgfcm._is_one_vector((space).features);

-- Whether a row takes part, under the rule for missing values.
CREATE OR REPLACE FUNCTION pgfcm._usable_sql(rows pgfcm._rows, space pgfcm._space) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT pgfcm._imputes(space) THEN
        RETURN rows.is_complete;
    END IF;
    RETURN (SELECT format('%s <= %s', missing, total / 2) FROM pgfcm._missing_sql(rows, space.features));
END
$$;

-- The rows that take part, in source units. The data is a table or a raw sample.
CREATE OR REPLACE FUNCTION pgfcm._usable_rows(data pgfcm._data) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows;
BEGIN
    IF pgfcm._is_in_memory(data) THEN
        RETURN pgfcm._read_points(cardinality((data.space).features));
    END IF;
    rows := pgfcm._read(data);
    rows.filter := nullif(concat_ws(' AND ', rows.weight || ' > ''0''',
                                    CASE WHEN NOT data.is_complete THEN pgfcm._usable_sql(rows, data.space) END), '');
    RETURN rows;
END
$$;
