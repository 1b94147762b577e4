-- The query behind a result table: a source's key, and each row's results.

CREATE OR REPLACE FUNCTION pgfcm._result_columns() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{cluster,membership,memberships,distance,imputed}'::text[];

-- The source's columns that a result copies: the key or, without one, all. A distributed table's rows stay on
-- their shards, so its distribution column comes along.
CREATE OR REPLACE FUNCTION pgfcm._copied_columns(source pgfcm._source) RETURNS text[]
LANGUAGE sql STABLE
RETURN CASE WHEN (source).key = '{}' THEN ARRAY(SELECT name FROM pgfcm._columns((source).relation))
            WHEN (source).distribution_column <> ALL ((source).key) THEN (source).key || (source).distribution_column
            ELSE (source).key END;

CREATE OR REPLACE FUNCTION pgfcm._check_copyable(source pgfcm._source) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM pgfcm._require_within(
        'columns for a result table to copy', cardinality(pgfcm._copied_columns(source)), 1595,
        'Name a key with key => ARRAY[...], or use store => ''none''.');
    IF source.key <> '{}' THEN
        PERFORM pgfcm._select(NULL::int, source, format('SELECT 1 FROM %s WHERE false ORDER BY %s',
                                                        source.sql, pgfcm._list(pgfcm._each('%I', source.key))));
    END IF;
EXCEPTION WHEN undefined_function THEN
    RAISE EXCEPTION 'the key % cannot be sorted', pgfcm._list(source.key)
        USING ERRCODE = 'datatype_mismatch', HINT = 'Name other columns with key => ARRAY[...].';
END
$$;

-- The copied columns' names in the result. One that clashes with a result column gets the prefix source_.
CREATE OR REPLACE FUNCTION pgfcm._copied_names(copied text[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    names text[] := copied;
BEGIN
    FOR i IN 1..cardinality(copied) LOOP
        WHILE names[i] = ANY (pgfcm._result_columns()) OR names[i] <> copied[i] AND names[i] = ANY (copied) LOOP
            names[i] := 'source_' || names[i];
        END LOOP;
    END LOOP;
    RETURN names;
END
$$;

-- Those of the result columns that a model's results have.
CREATE OR REPLACE FUNCTION pgfcm._result_names(model pgfcm._model) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT name FROM unnest(pgfcm._result_columns()) AS name
             WHERE CASE name WHEN 'membership' THEN (model).rule <> 'nearest'
                             WHEN 'memberships' THEN (model).rule <> 'nearest' AND (model).store IS DISTINCT FROM 'top'
                             WHEN 'imputed' THEN (model).missing = 'mean'
                             ELSE true END);

-- The query for a source's copied columns and results. usage is 'once', or 'view' for a query that is stored.
CREATE OR REPLACE FUNCTION pgfcm._score_sql(model pgfcm._model, source pgfcm._source, usage text = 'once') RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    copied CONSTANT text[] := pgfcm._copied_columns(source);
BEGIN
    RETURN format(
        'SELECT * FROM (%s) AS scores (%s)',
        pgfcm._scores_sql(pgfcm._data_of(model, source, is_weighted => false), pgfcm._clustering_of(model),
                          pgfcm._result_names(model), copied, usage, every_row => true),
        pgfcm._list(pgfcm._each('%I', pgfcm._copied_names(copied))));
END
$$;
