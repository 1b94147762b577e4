-- The bottom layers of a query: the source's columns as s1, s2, ..., and each feature's value in source units.

-- s1::float8, a1[3] or (s2 = 'red')::int::float8
CREATE OR REPLACE FUNCTION pgfcm._value_sql(feature pgfcm._feature) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN (feature).element IS NOT NULL THEN format('a%s[%s]', (feature).slot, (feature).element)
    WHEN (feature).kind = 'category'
        THEN format('(s%s::text COLLATE "C" = %L)::int::float8', (feature).slot, (feature).level)
    WHEN (feature).kind = 'boolean' THEN format('s%s::boolean::int::float8', (feature).slot)
    WHEN (feature).kind = 'timestamp' THEN format('date_part(''epoch'', s%s::timestamp)', (feature).slot)
    WHEN (feature).kind = 'timestamptz' THEN format('date_part(''epoch'', s%s::timestamptz)', (feature).slot)
    ELSE format('s%s::float8', (feature).slot) END;

-- False or NULL for NULL, NaN and the infinities. It also tests all terms of a sum at once.
CREATE OR REPLACE FUNCTION pgfcm._finite_sql(value text) RETURNS text
LANGUAGE sql STABLE
RETURN format('%s * ''0'' = ''0''', value);

-- Whether a weight is one that sums can take; NULL where the rows have no weights.
CREATE OR REPLACE FUNCTION pgfcm._valid_weight_sql(weight text) RETURNS text
LANGUAGE sql STABLE STRICT
RETURN format('(%1$s BETWEEN ''1e-30'' AND ''1e30'' OR %1$s = ''0'')', weight);

-- A seeded hash of a row's key or, without one, of its features' columns.
CREATE OR REPLACE FUNCTION pgfcm._hash_sql(model pgfcm._model, source pgfcm._source, seed int) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names CONSTANT text[] := coalesce(nullif(source.key, '{}'),
                                      ARRAY(SELECT name FROM pgfcm._feature_columns(model.features)));
    hash text;
BEGIN
    SELECT CASE WHEN count(*) = 1 AND bool_and(type = ANY ('{int2,int4,int8}'::regtype[]))
                THEN format('hashint8extended(source.%I::int8, %L::int8)', min(name), seed)
                ELSE format('pg_catalog.hash_record_extended(ROW(%s), %L::int8)',
                            string_agg(format('source.%I%s', name,
                                              CASE WHEN kind = 'vector' THEN '::real[]'
                                                   WHEN kind = 'category' OR kind IS NULL AND type <> 'uuid'::regtype
                                                   THEN '::text COLLATE "C"' END), ', ' ORDER BY number),
                            seed) END
    INTO hash
    FROM pgfcm._columns(source.relation) WHERE name = ANY (names);
    RETURN hash;
END
$$;

-- Reads a model's features from a source, and the carried columns, which become rows.keep in their order.
-- A fraction below 1 reads that share of the rows: the same ones in any physical order, and each smaller
-- share among those of a larger one.
--
--   (SELECT source.height AS s1, source.width AS s2, source.id AS s3 FROM public.t AS source) AS source
CREATE OR REPLACE FUNCTION pgfcm._read(
    model pgfcm._model, source pgfcm._source, carried text[] = '{}', fraction float8 = 1, seed int = 0,
    is_lateral boolean = false)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows;
    names text[];
    fetches text[];
    name text;
BEGIN
    -- An array is fetched and unpacked once, not once for each element.
    SELECT array_agg(c.name),
           array_agg(format('CASE WHEN %s = %s THEN (s%s%s::float8[])[:] END AS a%3$s',
                            pgfcm._length_sql(kind, 's' || slot), d, slot,
                            CASE kind WHEN 'vector' THEN '::real[]' END)) FILTER (WHERE d IS NOT NULL),
           -- pgvector has had all the functions for a pass since 0.7.
           CASE WHEN count(*) = 1 AND min(kind) = 'vector'
                 AND to_regprocedure(format('%1$s.l2_normalize(%1$s.vector)',
                                            coalesce(pgfcm._vector_schema(), 'public'))) IS NOT NULL
                THEN pgfcm._vector_schema() END
    INTO names, fetches, rows.vector_schema
    FROM pgfcm._feature_columns(model.features) AS c;

    rows.keep := '{}';
    FOREACH name IN ARRAY array_remove(carried || model.weight_column, NULL) LOOP
        IF name <> ALL (names) THEN
            names := names || name;
        END IF;
    END LOOP;
    FOREACH name IN ARRAY carried LOOP
        rows.keep := rows.keep || ('s' || array_position(names, name));
    END LOOP;
    IF model.weight_column IS NOT NULL THEN
        rows.weight := format('s%s::float8', array_position(names, model.weight_column));
    END IF;

    rows.size := model.n * fraction;
    rows.is_lateral := is_lateral OR source.distribution_column IS NOT NULL;
    rows.x := ARRAY(SELECT pgfcm._value_sql(feature) FROM unnest(model.features) AS feature);
    rows.sql := format('(SELECT %s FROM %s AS source%s) AS source',
        pgfcm._list(pgfcm._each('source.%I AS s%s', names)), source.sql,
        CASE WHEN fraction < 1 THEN format(' WHERE %s < %L::int8', pgfcm._hash_sql(model, source, seed),
                                           ((fraction - 0.5) * 2::float8 ^ 64)::bigint) END);
    IF fetches IS NOT NULL THEN
        rows := pgfcm._layer(rows, fetches, ARRAY(
            SELECT s FROM unnest(pgfcm._each('s%s', cardinality(names))) AS s WHERE s <> ALL (rows.keep)));
    END IF;
    RETURN rows;
END
$$;

-- The same for a sample in source units, which the query takes as $1.
CREATE OR REPLACE FUNCTION pgfcm._read_sample(d int) RETURNS pgfcm._rows
LANGUAGE sql STABLE
RETURN ROW($sql$(SELECT (r).i, (r).w AS mass, (r).x[:] AS a1
FROM (SELECT pg_catalog.unnest($1) AS r) AS sample OFFSET '0'::int8) AS sample$sql$,
           NULL, '{}', 'mass', pgfcm._each('a1[%s]', d), NULL, NULL, false, NULL, NULL)::pgfcm._rows;

-- How many of a row's values are missing, and how many it has. A category counts once.
CREATE OR REPLACE FUNCTION pgfcm._gaps_sql(rows pgfcm._rows, model pgfcm._model, OUT gaps text, OUT total int)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT pgfcm._sum(array_agg(format('CASE WHEN %s THEN 0 ELSE 1 END', pgfcm._finite_sql((rows).x[l])) ORDER BY l)),
           count(*)::int
    FROM (SELECT min(ordinality)::int AS l FROM unnest((model).features) WITH ORDINALITY
          GROUP BY slot, element) AS value;
END;

CREATE OR REPLACE FUNCTION pgfcm._complete_sql(rows pgfcm._rows) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (rows).vector_schema IS NOT NULL THEN 's1 IS NOT NULL'  -- pgvector admits only finite numbers
            ELSE pgfcm._finite_sql(pgfcm._sum((rows).x)) END;

-- Whether a row takes part, under the model's rule for missing values.
CREATE OR REPLACE FUNCTION pgfcm._usable_sql(rows pgfcm._rows, model pgfcm._model) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (model).missing = 'mean' AND (rows).vector_schema IS NULL
            THEN (SELECT format('%s <= %s', gaps, total / 2) FROM pgfcm._gaps_sql(rows, model))
            ELSE pgfcm._complete_sql(rows) END;
