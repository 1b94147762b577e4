-- What every analysis of a model's rows starts from: the model, its source, and a share of the rows.

-- The model, fit to read its own source or the given one, and that source as data that is not counted yet.
CREATE OR REPLACE FUNCTION pgfcm._subject(
    model_name text, relation regclass, callers_path text, OUT model pgfcm._model, OUT data pgfcm._data)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    present text[];
BEGIN
    model := pgfcm._model_named(model_name);
    IF relation IS NULL AND model.source_name IS NULL THEN
        RAISE EXCEPTION 'model % was imported, so it has no source to read', quote_literal(model_name)
            USING ERRCODE = 'undefined_table', HINT = 'Say which rows to read, as in source => ''my_table''.';
    END IF;
    relation := coalesce(relation, pgfcm._source_table(model));
    present := ARRAY(SELECT name FROM pgfcm._columns(relation));
    data.source := pgfcm._open(relation, CASE WHEN pgfcm._has_source(model, relation) AND model.key <@ present
                                              THEN model.key END, callers_path);
    model := pgfcm._adapt(model, data.source);
    IF model.weight_column IS NOT NULL THEN
        -- Other rows need not have weights.
        model.weight_column := CASE WHEN pgfcm._has_source(model, relation) OR model.weight_column = ANY (present)
                                    THEN (pgfcm._resolve_columns(relation, ARRAY[model.weight_column]))[1] END;
    END IF;
    data.whole := false;
    data.seed := coalesce((model.options ->> 'seed')::int, 0);
    data.vector_schema := (pgfcm._read(model, data.source)).vector_schema;
END
$$;

-- {the number, the weight} of the usable rows in a fraction of the source.
CREATE OR REPLACE FUNCTION pgfcm._count(model pgfcm._model, data pgfcm._data, fraction float8 = 1) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows := pgfcm._read(model, data.source, '{}', fraction, data.seed);
BEGIN
    rows.filter := concat_ws(' AND ', pgfcm._usable_sql(rows, model), rows.weight || ' > ''0''');
    RETURN pgfcm._select(NULL::float8[], data.source, format(
        'SELECT ARRAY[count(*)::float8, coalesce(sum(%s), ''0'')] FROM %s', pgfcm._weighted(rows), pgfcm._from(rows)));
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

CREATE OR REPLACE FUNCTION pgfcm._counted(model pgfcm._model, data pgfcm._data) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    counts CONSTANT float8[] := pgfcm._count(model, data);
BEGIN
    PERFORM pgfcm._require_rows(data, counts[1]);
    data.rows := counts[1];
    data.weight := counts[2];
    RETURN data;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._require_max_rows(max_rows int) RETURNS void
LANGUAGE sql STABLE
RETURN pgfcm._require(coalesce(max_rows, 1) >= 1, format('max_rows must be at least 1, not %s', max_rows),
                      'Give the size of the sample, or NULL for all rows.');

-- The fraction of counted data that holds about max_rows rows. A hash takes all copies of a value or none,
-- and knows no weights: where that shows, the answer is the whole table.
CREATE OR REPLACE FUNCTION pgfcm._fair_fraction(model pgfcm._model, data pgfcm._data, max_rows float8) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fraction CONSTANT float8 := max_rows / data.rows;
BEGIN
    IF fraction < 1 THEN
        IF (pgfcm._count(model, data, fraction))[2] / fraction / data.weight BETWEEN 0.8 AND 1.25 THEN
            RETURN fraction;
        END IF;
    END IF;
    RETURN 1;
END
$$;

-- At most size distinct rows of counted data, in engine units. With whole, they are all of its rows.
CREATE OR REPLACE FUNCTION pgfcm._sampled(model pgfcm._model, data pgfcm._data, size int) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._thinned(pgfcm._take_sample(model, data),
                          pgfcm._scale(pgfcm._read_sample(cardinality(model.features)), model), size);
END
$$;

-- The data with at most size rows left in its sample, which rows reads.
CREATE OR REPLACE FUNCTION pgfcm._thinned(data pgfcm._data, rows pgfcm._rows, size int) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
BEGIN
    data.whole := data.whole AND cardinality(data.sample) <= size;
    data.sample := pgfcm._select(NULL::pgfcm._row[], NULL,
                                 pgfcm._draw_sql(rows, pgfcm._x_array(rows), size, ~data.seed), data.sample);
    RETURN data;
END
$$;
