-- A source's columns, and the choice of its key and features.

CREATE OR REPLACE FUNCTION pgfcm._base_type(type oid) RETURNS oid
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN coalesce(pgfcm._base_type((SELECT nullif(typbasetype, 0) FROM pg_type WHERE oid = type)), type);
END
$$;

-- The kind is that of the features that a column would give, or NULL if it cannot give any.
CREATE OR REPLACE FUNCTION pgfcm._columns(relation regclass)
RETURNS TABLE (number int, name text, kind text, is_array boolean, type_name text, type oid)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT attnum::int, attname::text COLLATE "default",
           CASE WHEN scalar.oid = 'float4'::regtype THEN 'real'
                WHEN scalar.oid = ANY ('{int2,int4,int8,float8,numeric}'::regtype[]) THEN 'number'
                WHEN base.typcategory = 'A' THEN NULL
                WHEN base.oid = 'bool'::regtype THEN 'boolean'
                WHEN base.oid = ANY ('{date,timestamp}'::regtype[]) THEN 'timestamp'
                WHEN base.oid = 'timestamptz'::regtype THEN 'timestamptz'
                WHEN base.oid = 'interval'::regtype THEN 'interval'
                WHEN base.oid = 'money'::regtype THEN 'money'
                WHEN base.typcategory IN ('S', 'E') THEN 'category'
                WHEN base.typname IN ('vector', 'halfvec')
                 AND base.typnamespace = (SELECT extnamespace FROM pg_extension WHERE extname = 'vector')
                THEN 'vector' END,
           base.typcategory = 'A', format_type(atttypid, NULL), base.oid
    FROM pg_attribute
    JOIN pg_type AS declared ON declared.oid = atttypid
    JOIN pg_type AS base ON base.oid = coalesce(pgfcm._base_type(nullif(declared.typbasetype, 0)), atttypid)
    JOIN pg_type AS scalar
      ON scalar.oid = CASE base.typcategory WHEN 'A' THEN pgfcm._base_type(base.typelem) ELSE base.oid END
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum;
END
$$;

-- The real names of the columns that a user means: an exact match or, failing that, one in any letter case.
CREATE OR REPLACE FUNCTION pgfcm._resolve_columns(relation regclass, wanted text[]) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    present CONSTANT text[] := ARRAY(SELECT name FROM pgfcm._columns(relation));
    resolved text[] := '{}';
    matches text[];
    name text;
BEGIN
    FOREACH name IN ARRAY wanted LOOP
        matches := CASE WHEN name = ANY (present) THEN ARRAY[name]
                        ELSE ARRAY(SELECT p FROM unnest(present) AS p WHERE lower(p) = lower(name)) END;
        IF cardinality(matches) <> 1 THEN
            RAISE EXCEPTION '% has no column %', pgfcm._qualified(relation), quote_nullable(name)
                USING ERRCODE = 'undefined_column', HINT = format('Its columns are: %s.', pgfcm._some(present));
        END IF;
        PERFORM pgfcm._require(matches[1] <> ALL (resolved), format('column %L is named twice', name),
                               'Name each column once.');
        resolved := resolved || matches;
    END LOOP;
    RETURN resolved;
END
$$;

-- The real name of the column of weights, if there is one. The hint is for one that holds no numbers.
CREATE OR REPLACE FUNCTION pgfcm._weight_column(relation regclass, wanted text, hint text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    resolved CONSTANT text := (pgfcm._resolve_columns(relation, ARRAY[wanted]))[1];
BEGIN
    PERFORM pgfcm._require(
        EXISTS (SELECT FROM pgfcm._columns(relation)
                WHERE name = resolved AND kind IN ('number', 'real') AND NOT is_array),
        format('the weight column %s is not numeric', resolved), hint);
    RETURN resolved;
END
$$;

-- Identity and serial columns.
CREATE OR REPLACE FUNCTION pgfcm._counter_columns(relation regclass) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT attname::text FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = relation AND NOT attisdropped
      AND (attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%')
    ORDER BY attnum);

-- The columns of a relation's primary key (p) or foreign keys (f).
CREATE OR REPLACE FUNCTION pgfcm._constrained_columns(relation regclass, kind "char") RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT attname::text
    FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS part (number, place), pg_attribute
    WHERE conrelid = relation AND contype = kind AND (attrelid, attnum) = (conrelid, part.number)
    ORDER BY part.place);

-- The likeliest key. Only pgfcm._identifies tells whether it is one.
CREATE OR REPLACE FUNCTION pgfcm._key_columns(source regclass) RETURNS text[]
LANGUAGE sql STABLE
RETURN coalesce(
    nullif(pgfcm._constrained_columns(source, 'p'), '{}'),
    nullif((pgfcm._counter_columns(source))[:1], '{}'),
    ARRAY(SELECT name FROM pgfcm._columns(source) WHERE lower(name) IN ('id', 'i')
          ORDER BY lower(name) = 'i', name <> lower(name) LIMIT 1));

-- True of id, customer_id, CustomerID, customerid and "Order No"; false of lipid and number_of_orders.
CREATE OR REPLACE FUNCTION pgfcm._looks_like_identifier(name text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    spaced CONSTANT text := regexp_replace(name, '([a-z0-9])([A-Z])', '\1 \2', 'g');
    words CONSTANT text := btrim(lower(regexp_replace(spaced, '[[:space:][:punct:]]+', ' ', 'g')));
BEGIN
    RETURN words !~ ' (of|per) ' AND (
           words ~ '(^| )(id|uid|uuid|guid|pk|key|no|nr|number|code|zip|zipcode|postcode|idx)$'
        OR words ~ '^(id |(index|rownames|unnamed 0)$)'
        OR words ~ '^(account|client|cust|customer|employee|item|member|order|patient|product|row|sample|user)id$');
END
$$;

-- Every column, with the reason why the automatic choice leaves it out, if it does.
CREATE OR REPLACE FUNCTION pgfcm._column_choice(source regclass, key text[], weight text, exclude text[])
RETURNS TABLE (name text, reason text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    counters CONSTANT text[] := pgfcm._counter_columns(source);
    foreign_keys CONSTANT text[] := pgfcm._constrained_columns(source, 'f');
BEGIN
    RETURN QUERY
    SELECT judged.name,
           coalesce(judged.reason,
                    CASE WHEN NOT packed AND bool_or(packed AND judged.reason IS NULL) OVER ()
                         THEN 'beside an array' END)
    FROM (
        SELECT c.number, c.name, shape.packed,
               CASE WHEN c.name = ANY (exclude) THEN 'excluded'
                    WHEN c.name = ANY (key) THEN 'key'
                    WHEN c.name = weight THEN 'weight'
                    WHEN shape.packed THEN NULL
                    WHEN c.is_array OR (c.kind IN ('number', 'real', 'interval', 'money')) IS NOT TRUE THEN c.type_name
                    WHEN c.name = ANY (counters) THEN 'serial'
                    WHEN c.name = ANY (foreign_keys) THEN 'foreign key'
                    WHEN lower(c.name) = 'i' AND key = '{}'  -- row numbers that repeat
                     AND c.type = ANY ('{int2,int4,int8}'::regtype[]) THEN 'identifier'
                    WHEN pgfcm._looks_like_identifier(c.name) THEN 'identifier' END AS reason
        FROM pgfcm._columns(source) AS c,
             LATERAL (SELECT c.kind IS NOT DISTINCT FROM 'vector'
                          OR c.type = ANY ('{float4[],float8[]}'::regtype[]) AS packed) AS shape
    ) AS judged
    ORDER BY number;
END
$$;

-- The automatic choice's columns that cast to numbers, for the paper's functions.
CREATE OR REPLACE FUNCTION pgfcm._automatic_columns(source regclass) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT name FROM pgfcm._column_choice(source, pgfcm._key_columns(source), NULL, NULL)
             WHERE reason IS NULL
               AND name NOT IN (SELECT c.name FROM pgfcm._columns(source) AS c WHERE kind IN ('interval', 'money')));
