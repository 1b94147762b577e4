-- Making data sets: a table, a fraction of it, or points in memory.

-- Where pgvector is, if the caller may use it and it has all the functions for a pass, as it has since 0.7.
CREATE OR REPLACE FUNCTION pgfcm._usable_vector_schema() RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT extnamespace::regnamespace::text FROM pg_extension
            WHERE extname = 'vector' AND has_schema_privilege(extnamespace, 'USAGE')
              AND EXISTS (SELECT FROM pg_proc WHERE proname = 'l2_normalize' AND pronamespace = extnamespace));
END
$$;

-- The length in pages of a table, or of its longest partition, if any worker can read it by ranges of ctid.
CREATE OR REPLACE FUNCTION pgfcm._pages(source pgfcm._source) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF source.relation IS NULL OR source.sql <> pgfcm._qualified(source.relation)
       OR NOT has_table_privilege(source.relation, 'SELECT')
       OR to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT nullif(max(pg_relation_size(pg_class.oid)), 0) / current_setting('block_size')::int
            FROM pg_class LEFT JOIN pg_am ON pg_am.oid = relam
            WHERE pg_class.oid = ANY (source.relation || ARRAY(SELECT relid FROM pg_partition_tree(source.relation)))
            HAVING bool_and(NOT relrowsecurity
                            AND coalesce(relkind = 'p' OR amname = 'heap' AND NOT relhassubclass, false)));
END
$$;

-- Data without rows, for points to be put in.
CREATE OR REPLACE FUNCTION pgfcm._no_data(seed int, tolerance float8) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    data pgfcm._data;
BEGIN
    data.points_id := gen_random_uuid();
    data.fraction := 1;
    data.fits_float4 := true;
    data.is_batch := false;
    data.is_sample := false;
    data.is_complete := false;
    data.is_divisible := false;
    data.seed := seed;
    data.tolerance := tolerance;
    data.vector_schema := pgfcm._usable_vector_schema();
    RETURN data;
END
$$;

-- All rows of a source, not yet counted.
CREATE OR REPLACE FUNCTION pgfcm._table_data(source pgfcm._source, space pgfcm._space, seed int, tolerance float8)
RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    data pgfcm._data := pgfcm._no_data(seed, tolerance);
BEGIN
    data.source := source;
    data.space := space;
    data.pages := CASE WHEN data.vector_schema IS NOT NULL THEN pgfcm._pages(source) END;
    RETURN data;
END
$$;

-- A share of a table's rows: the same ones in any physical order, and each smaller share among those of a larger one.
CREATE OR REPLACE FUNCTION pgfcm._fraction_of(data pgfcm._data, fraction float8) RETURNS pgfcm._data
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    data.points := NULL;
    data.fraction := least(fraction, 1);
    data.is_sample := fraction < 1;
    RETURN data;
END
$$;

-- Points in place of the data's rows. They are all of those, or a sample of them.
CREATE OR REPLACE FUNCTION pgfcm._in_memory(data pgfcm._data, points pgfcm._point[], is_sample boolean)
RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
BEGIN
    data.points_id := gen_random_uuid();
    data.is_sample := is_sample;
    data.fits_float4 := NOT EXISTS (SELECT FROM unnest(points) WHERE NOT pgfcm._is_within(x, 1e9));
    data.points := coalesce(points, '{}');
    RETURN data;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._total_weight(points pgfcm._point[]) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(sum(w), 0) FROM unnest(points));

-- A sample in memory as a data set of its own, whose weights add up to total.
CREATE OR REPLACE FUNCTION pgfcm._standing_alone(sample pgfcm._data, total float8) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    factor CONSTANT float8 := total / pgfcm._total_weight(sample.points);
BEGIN
    sample.weight := total;
    sample.rows := least(sample.rows, ceil(greatest(total, cardinality(sample.points))));
    RETURN pgfcm._in_memory(sample, ARRAY(SELECT ROW(i, w * factor, x)::pgfcm._point FROM unnest(sample.points)),
                            is_sample => false);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._with_tolerance(data pgfcm._data, tolerance float8) RETURNS pgfcm._data
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    data.tolerance := tolerance;
    RETURN data;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._is_in_memory(data pgfcm._data) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (data).points IS NOT NULL;

-- About how many rows a pass over the data reads.
CREATE OR REPLACE FUNCTION pgfcm._size(data pgfcm._data) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN coalesce(cardinality((data).points), (data).rows * (data).fraction);

-- Whether the data is in memory, or small and plain enough for a prepared query to hold its rows there. Soft
-- memberships need each number six times as much room.
CREATE OR REPLACE FUNCTION pgfcm._is_holdable(data pgfcm._data, rule text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN pgfcm._is_in_memory(data)
    OR pgfcm._size(data) <= pgfcm._constant('held_rows')
       AND pgfcm._size(data) * cardinality(((data).space).features) * CASE rule WHEN 'nearest' THEN 1 ELSE 6 END
           <= pgfcm._constant('held_numbers')
       AND ((data).source).search_path IS NULL AND ((data).source).distribution_column IS NULL;

-- The single value of a query on the data's rows. One on points may read more numbers from the column numbers.
CREATE OR REPLACE FUNCTION pgfcm._ask(type anyelement, data pgfcm._data, query text, numbers float8[] = NULL)
RETURNS anyelement
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pgfcm._is_in_memory(data) THEN
        RETURN pgfcm._select(type, NULL, format('SELECT (%s) FROM (SELECT $2 AS numbers OFFSET 0) AS given', query),
                             data.points, numbers);
    END IF;
    RETURN pgfcm._select(type, data.source, query);
END
$$;
