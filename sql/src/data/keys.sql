-- Whether columns that look like a key are one.

-- True if every row has values in these columns, and no two have the same. It reads the source only where no
-- unique index proves that.
CREATE OR REPLACE FUNCTION pgfcm._identifies(source pgfcm._source, key text[]) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    names CONSTANT text := pgfcm._list(pgfcm._each('%I', key));
    numbers int2[];
    never_null boolean;
    indexed boolean;
BEGIN
    SELECT array_agg(attnum), bool_and(attnotnull) INTO numbers, never_null
    FROM pg_attribute WHERE attrelid = source.relation AND attname = ANY (key) AND attnum > 0;
    IF cardinality(numbers) IS DISTINCT FROM cardinality(key) THEN
        RETURN false;
    END IF;
    indexed := EXISTS (SELECT FROM pg_index
                       WHERE indrelid = source.relation AND indisunique AND indisvalid AND indpred IS NULL
                         AND (indkey::int2[])[:indnkeyatts - 1] <@ numbers);
    IF indexed AND never_null THEN
        RETURN true;
    END IF;
    RETURN pgfcm._select(NULL::boolean, source, format(
        CASE WHEN indexed THEN 'SELECT NOT EXISTS (SELECT FROM %2$s WHERE (%1$s) IS NULL)'
             ELSE 'SELECT pg_catalog.count(DISTINCT (%s)) = pg_catalog.count(*) FROM %s' END, names, source.sql));
EXCEPTION WHEN undefined_function THEN  -- a type without equality
    RETURN false;
END
$$;

-- The primary key; else the preferred columns or the likeliest ones, if they are a key; else none.
CREATE OR REPLACE FUNCTION pgfcm._find_key(source pgfcm._source, preferred text[] = '{}') RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    likeliest CONSTANT text[] := pgfcm._key_columns(source.relation);
BEGIN
    RETURN CASE WHEN pgfcm._constrained_columns(source.relation, 'p') <> '{}' THEN likeliest
                WHEN preferred <> likeliest AND pgfcm._identifies(source, preferred) THEN preferred
                WHEN pgfcm._identifies(source, likeliest) THEN likeliest
                ELSE '{}' END;
END
$$;
