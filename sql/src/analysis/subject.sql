-- What every analysis of a model's rows starts from: its clustering, and its source as data.

-- The data is the model's own source or the given one, and is not counted yet.
CREATE OR REPLACE FUNCTION pgfcm._subject(
    model_name text, relation regclass, callers_path text, needs_key boolean = true,
    OUT clustering pgfcm._clustering, OUT data pgfcm._data)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    model pgfcm._model := pgfcm._model_named(model_name);
    present text[];
    source pgfcm._source;
BEGIN
    IF relation IS NULL AND model.source_name IS NULL THEN
        RAISE EXCEPTION 'model % was imported, so it has no source to read', quote_literal(model_name)
            USING ERRCODE = 'undefined_table', HINT = 'Say which rows to read, as in source => ''my_table''.';
    END IF;
    relation := coalesce(relation, pgfcm._source_table(model));
    present := ARRAY(SELECT name FROM pgfcm._columns(relation));
    source := pgfcm._open(
        relation,
        CASE WHEN NOT needs_key THEN '{}'
             WHEN pgfcm._has_source(model, relation) AND model.key <@ present THEN model.key END,
        callers_path);
    model.features := pgfcm._adapt(model.features, source, model_name);
    IF model.weight_column IS NOT NULL THEN
        -- Other rows need not have weights.
        model.weight_column := CASE WHEN pgfcm._has_source(model, relation) OR model.weight_column = ANY (present)
                                    THEN (pgfcm._resolve_columns(relation, ARRAY[model.weight_column]))[1] END;
    END IF;
    clustering := pgfcm._clustering_of(model);
    data := pgfcm._data_of(model, source);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._require_rows(data pgfcm._data, rows float8) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (rows > 0) IS NOT TRUE THEN
        RAISE EXCEPTION '% has no row that the model can use', (data.source).sql
            USING ERRCODE = 'data_exception', HINT = 'It is empty, or its rows have missing values or no weight.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._counted(data pgfcm._data) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    counts CONSTANT record := pgfcm._count(data);
BEGIN
    PERFORM pgfcm._require_rows(data, counts.weighty);
    data.rows := counts.weighty;
    data.weight := counts.weight;
    RETURN data;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._require_max_rows(max_rows int) RETURNS void
LANGUAGE sql STABLE
RETURN pgfcm._require(coalesce(max_rows, 1) >= 1, format('max_rows must be at least 1, not %s', max_rows),
                      'Give the size of the sample, or NULL for all rows.');

-- About max_rows rows of counted data, or all of them if a hash cannot pick that many fairly.
CREATE OR REPLACE FUNCTION pgfcm._fair_part(data pgfcm._data, max_rows float8) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    part CONSTANT pgfcm._data := pgfcm._fraction_of(data, coalesce(max_rows / data.rows, 1));
BEGIN
    IF part.is_sample THEN
        IF pgfcm._is_fair((pgfcm._count(part)).weight, part.fraction, data.weight) THEN
            RETURN part;
        END IF;
    END IF;
    RETURN data;
END
$$;

-- The same for data that is not counted yet, and a max_rows that a user gave.
CREATE OR REPLACE FUNCTION pgfcm._at_most(data pgfcm._data, max_rows int) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM pgfcm._require_max_rows(max_rows);
    RETURN pgfcm._fair_part(pgfcm._counted(data), max_rows);
END
$$;

-- At most size distinct rows of counted data, in memory.
CREATE OR REPLACE FUNCTION pgfcm._sampled(data pgfcm._data, size int) RETURNS pgfcm._data
LANGUAGE sql STABLE
RETURN pgfcm._thinned(
    pgfcm._scaled_sample(
        pgfcm._raw_sample(data, greatest(size, pgfcm._sample_size(1, cardinality(((data).space).features)))),
        (data).space),
    size);

CREATE OR REPLACE FUNCTION pgfcm._require_count(n int, things text) RETURNS void
LANGUAGE sql STABLE
RETURN pgfcm._require(n >= 1, format('n must be at least 1, not %s', coalesce(n::text, 'NULL')),
                      format('It is the number of %s for each cluster.', things));

-- Layers with each row's cluster and weight w, and as rows.x the values of some features in source units.
CREATE OR REPLACE FUNCTION pgfcm._member_values(
    clustering pgfcm._clustering, data pgfcm._data, features pgfcm._feature[], every_row boolean = false)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names CONSTANT text[] := pgfcm._column_names(features);
    scores CONSTANT text := pgfcm._scores_sql(data, clustering, '{cluster,w}', names, every_row => every_row);
    rows pgfcm._rows;
BEGIN
    rows := pgfcm._rows_from(format('(%s) AS scores', scores), (data.source).distribution_column IS NOT NULL);
    rows.keep := '{cluster,w}';
    RETURN pgfcm._values(rows, features, pgfcm._each('s%s', cardinality(names)));
END
$$;

-- The rows of a generated query that reads a source.
CREATE OR REPLACE FUNCTION pgfcm._select_rows(source pgfcm._source, query text) RETURNS SETOF record
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET min_parallel_table_scan_size = 0
SET parallel_setup_cost = 4000
SET parallel_tuple_cost = 0.002
AS $$
BEGIN
    PERFORM pgfcm._use_callers_path(source);
    RETURN QUERY EXECUTE query;
END
$$;

-- The source's key or, without one, the whole row.
CREATE OR REPLACE FUNCTION pgfcm._identifying_columns(source pgfcm._source) RETURNS text[]
LANGUAGE sql STABLE
RETURN coalesce(nullif((source).key, '{}'), pgfcm._copied_columns(source));

-- Those columns as jsonb, from scores that carry them.
CREATE OR REPLACE FUNCTION pgfcm._key_sql(names text[]) RETURNS text
LANGUAGE sql STABLE
RETURN format('(SELECT pg_catalog.to_jsonb(key.*) FROM (SELECT %s) AS key)',
              pgfcm._list(pgfcm._each('s%2$s AS %1$I', names)));

-- The first count rows in an order of their scores, as rows of key jsonb, cluster int, and the given values.
-- The ordering may name the key's columns as %s.
CREATE OR REPLACE FUNCTION pgfcm._first_members_sql(
    data pgfcm._data, clustering pgfcm._clustering, outputs text[], wanted text[], ordering text, count bigint,
    only_distinct boolean = false)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names CONSTANT text[] := pgfcm._identifying_columns(data.source);
    key CONSTANT text := pgfcm._list(pgfcm._each('s%s', cardinality(names)));
BEGIN
    RETURN format($sql$
        SELECT %s, cluster, %s
        FROM (SELECT %s %s AS place, %s, cluster, %s FROM (%s) AS scores ORDER BY 1 LIMIT %s) AS first
        ORDER BY first.place, 1$sql$,
        pgfcm._key_sql(names), pgfcm._list(pgfcm._each('value%s', cardinality(wanted))),
        CASE WHEN only_distinct THEN 'DISTINCT ON (1)' END, format(ordering, key), key,
        pgfcm._list(pgfcm._each('%s AS value%s', wanted)),
        pgfcm._scores_sql(data, clustering, 'cluster'::text || outputs, names), count);
END
$$;
