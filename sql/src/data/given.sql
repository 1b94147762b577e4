-- Rows that are given as arrays, as a source that every query reads as it would read a table.

CREATE OR REPLACE FUNCTION pgfcm._is_given(source pgfcm._source) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (source).given IS NOT NULL;

-- The name of a given column.
CREATE OR REPLACE FUNCTION pgfcm._given_name(l int) RETURNS text
LANGUAGE sql IMMUTABLE STRICT
RETURN 'features[' || l::text || ']';

-- Its columns are i, the row's number, and key, weights, "features[1]", "features[2]" and so on. The key has its own
-- type again where a table's would be hashed or sorted as that, so that it picks the same sample.
CREATE OR REPLACE FUNCTION pgfcm._given_source(keys text[], key_type regtype, features float8[], weights float8[])
RETURNS pgfcm._source
LANGUAGE plpgsql STABLE AS $$
DECLARE
    n CONSTANT int := cardinality(keys);
    d CONSTANT int := cardinality(features) / n;
    kept_types CONSTANT regtype[] := '{int2,int4,int8,numeric,float4,float8,date,timestamp,timestamptz,uuid}';
    source pgfcm._source;
BEGIN
    key_type := pgfcm._base_type(key_type);
    source.key_type := CASE WHEN key_type = ANY (kept_types) THEN key_type ELSE 'text' END;
    source.key := '{key}';
    source.given := ARRAY(
        SELECT ROW(i, key, w, x)::pgfcm._given_row
        FROM (SELECT generate_series(1, n) AS i, unnest(keys) AS key, unnest(weights) AS w,
                     pgfcm._each_row(features) AS x) AS rows);
    source.sql := format(
        '(SELECT (r).i, (r).key::%s AS key, (r).w AS weights, %s FROM (SELECT unnest($3) AS r) AS given)',
        source.key_type,
        pgfcm._list(ARRAY(SELECT format('(r).x[%s] AS %I', l, pgfcm._given_name(l)) FROM generate_series(1, d) AS l)));
    RETURN source;
END
$$;

-- The rows of a matrix. A flat array is one column.
CREATE OR REPLACE FUNCTION pgfcm._each_row(matrix float8[]) RETURNS SETOF float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    x float8[];
BEGIN
    IF array_ndims(matrix) = 1 THEN
        RETURN QUERY SELECT ARRAY[value] FROM unnest(matrix) AS value;
        RETURN;
    END IF;
    FOREACH x SLICE 1 IN ARRAY matrix[:][:] LOOP
        RETURN NEXT x;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._given_features(source pgfcm._source) RETURNS pgfcm._feature[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT pgfcm._unscaled_feature(pgfcm._given_name(l), l, 'number')
                 FROM generate_subscripts(source.given[1].x, 1) AS l);
END
$$;
