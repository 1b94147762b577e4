-- A stream's part in the model's result table.

-- Whether a key is a table's primary key, of types whose operators are built in.
CREATE OR REPLACE FUNCTION pgfcm._is_primary_key(relation regclass, key text[]) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(
    key <> '{}'
    AND key @> pgfcm._constrained_columns(relation, 'p') AND key <@ pgfcm._constrained_columns(relation, 'p')
    AND NOT EXISTS (SELECT FROM pgfcm._columns(relation) WHERE name = ANY (key) AND NOT pgfcm._is_built_in(type)),
    false);

-- The followed table as a source, whose key is the columns that it has in common with the result.
CREATE OR REPLACE FUNCTION pgfcm._open_followed(model pgfcm._model, relation regclass) RETURNS pgfcm._source
LANGUAGE plpgsql STABLE AS $$
DECLARE
    result CONSTANT regclass := pgfcm._result_table(model);
    columns CONSTANT text[] := ARRAY(SELECT name FROM pgfcm._columns(relation));
    source pgfcm._source := pgfcm._open(relation, CASE WHEN result IS NULL THEN '{}' ELSE model.key END, NULL);
BEGIN
    IF result IS NOT NULL AND source.key = '{}' THEN
        source.key := ARRAY(SELECT name FROM unnest(columns, pgfcm._copied_names(columns)) AS pair (name, copy)
                            WHERE copy = ANY (model.copied));
    END IF;
    RETURN source;
END
$$;

-- The names of that key in the result.
CREATE OR REPLACE FUNCTION pgfcm._result_key(model pgfcm._model, source pgfcm._source) RETURNS text[]
LANGUAGE sql STABLE
RETURN pgfcm._copied_names(coalesce(nullif((model).key, '{}'), (source).key));

-- The query for the source's rows that the result lacks, as JSON.
-- Without a primary key, each row of the result answers for one row with the same values.
CREATE OR REPLACE FUNCTION pgfcm._unscored_sql(model pgfcm._model, source pgfcm._source, result regclass) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    key CONSTANT text := pgfcm._list(pgfcm._each('source.%I', source.key));
    copy CONSTANT text := pgfcm._list(pgfcm._each('result.%I', pgfcm._result_key(model, source)));
BEGIN
    RETURN format(CASE WHEN pgfcm._is_primary_key(source.relation, source.key) THEN $sql$
            SELECT %1$s(source.*) FROM %2$s AS source
            WHERE NOT EXISTS (SELECT FROM ONLY %3$s AS result WHERE (%4$s) = (%5$s)) ORDER BY %4$s$sql$
        ELSE $sql$
            SELECT %1$s(fields)
            FROM (SELECT *, row_number() OVER (PARTITION BY key ORDER BY arrival) AS place
                  FROM (SELECT source.*::%2$s AS fields, ROW(%4$s)::text COLLATE "C" AS key,
                               row_number() OVER () AS arrival
                        FROM %2$s AS source) AS numbered) AS source
            LEFT JOIN (SELECT ROW(%5$s)::text COLLATE "C" AS key, count(*) AS scored
                       FROM ONLY %3$s AS result GROUP BY 1) AS result USING (key)
            WHERE place > coalesce(scored, 0) ORDER BY arrival$sql$ END,
        pgfcm._json_function(source.relation), source.sql, pgfcm._qualified(result), key, copy);
END
$$;

-- Whether a queued row's result takes the place of an earlier one with its key: that of a row that was deleted
-- and inserted again, or that a refit wrote without having learnt it.
CREATE OR REPLACE FUNCTION pgfcm._replaces_results(model pgfcm._model, source pgfcm._source) RETURNS boolean
LANGUAGE sql STABLE
RETURN pgfcm._has_source(model, (source).relation) AND pgfcm._is_primary_key((source).relation, (model).key);

CREATE OR REPLACE FUNCTION pgfcm._index_results(result regclass, key text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
                   WHERE indrelid = result AND attname = ANY (key) AND indnkeyatts >= cardinality(key)
                     AND indisvalid AND indpred IS NULL)
    THEN
        EXECUTE format('CREATE INDEX ON %s (%s)', pgfcm._qualified(result), pgfcm._list(pgfcm._each('%I', key)));
    END IF;
END
$$;

-- Adds the results of queued rows, and returns the change in each cluster's size.
CREATE OR REPLACE FUNCTION pgfcm._append_results(
    model pgfcm._model, queued pgfcm._source, result regclass, replace boolean)
RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    key CONSTANT text[] := pgfcm._result_key(model, queued);
    columns CONSTANT text[] := key || pgfcm._result_names(model);
    sizes bigint[];
BEGIN
    PERFORM pgfcm._protect_results(model, result, queued.relation);
    EXECUTE format($sql$
        WITH scored (%1$s) AS MATERIALIZED (%2$s),
        replaced AS (DELETE FROM ONLY %3$s AS result USING scored WHERE %4$s RETURNING result.cluster),
        -- The count makes the deletion come first.
        added AS (INSERT INTO %3$s (%1$s) SELECT * FROM scored WHERE (SELECT count(*) FROM replaced) >= 0 %5$s
                  RETURNING cluster)
        SELECT array_agg(change ORDER BY cluster) FROM (
            SELECT cluster, sum(change) AS change
            FROM (SELECT cluster, 1 AS change FROM added UNION ALL SELECT cluster, -1 FROM replaced
                  UNION ALL SELECT generate_series(1, %6$s), 0) AS changes
            WHERE cluster BETWEEN 1 AND %6$s GROUP BY cluster) AS sizes$sql$,
        pgfcm._list(pgfcm._each('%I', columns)), pgfcm._score_sql(model, queued), pgfcm._qualified(result),
        CASE WHEN replace THEN array_to_string(pgfcm._each('result.%1$I = scored.%1$I', key), ' AND ') ELSE 'false' END,
        CASE WHEN NOT replace THEN 'ON CONFLICT DO NOTHING' END, model.k)
    INTO sizes;
    RETURN sizes;
END
$$;
