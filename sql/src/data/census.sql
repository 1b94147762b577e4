-- Counting the rows, and applying the rules for missing values and weights.

-- For a message: each column that has missing values, and in how many rows.
CREATE OR REPLACE FUNCTION pgfcm._missing_by_column(model pgfcm._model, source pgfcm._source) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows CONSTANT pgfcm._rows := pgfcm._read(model, source);
    counts bigint[];
BEGIN
    SELECT pgfcm._select(NULL::bigint[], source, format(
               'SELECT ARRAY[%s] FROM %s',
               string_agg(format('count(*) FILTER (WHERE (%s) IS NOT TRUE)', finite), ', ' ORDER BY slot),
               pgfcm._from(rows)))
    INTO counts
    FROM (SELECT slot, pgfcm._finite_sql(pgfcm._sum(array_agg(rows.x[ordinality::int]))) AS finite
          FROM unnest(model.features) WITH ORDINALITY GROUP BY slot) AS columns;
    RETURN pgfcm._some(ARRAY(SELECT format('%s (%s)', name, counts[slot]) FROM pgfcm._feature_columns(model.features)
                             WHERE counts[slot] > 0));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._refuse_missing(model pgfcm._model, source pgfcm._source, message text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE EXCEPTION '% NULL, NaN or infinity: %', message, pgfcm._missing_by_column(model, source)
        USING ERRCODE = 'null_value_not_allowed',
              HINT = 'Leave those columns out, or choose missing => ''skip'' or ''mean''.';
END
$$;

-- The data without its sample, and a sentence about rows with missing values, if there are any.
CREATE OR REPLACE FUNCTION pgfcm._census(
    model pgfcm._model, source pgfcm._source, OUT data pgfcm._data, OUT report text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows CONSTANT pgfcm._rows := pgfcm._read(model, source);
    counts float8[];
    incomplete bigint;
BEGIN
    counts := pgfcm._select(NULL::float8[], source, format(
        'SELECT ARRAY[count(*), count(*) FILTER (WHERE %s), count(*) FILTER (WHERE %s)%s]::float8[] FROM %s',
        pgfcm._complete_sql(rows), pgfcm._usable_sql(rows, model),
        CASE WHEN rows.weight IS NOT NULL THEN format(
            $sql$, sum(%1$s) FILTER (WHERE %2$s), count(*) FILTER (WHERE %3$s), min(%1$s) FILTER (WHERE %3$s)$sql$,
            rows.weight, pgfcm._usable_sql(rows, model),
            format('%s IS NOT TRUE', pgfcm._valid_weight_sql(rows.weight))) END,
        pgfcm._from(rows)));
    data.source := source;
    data.vector_schema := rows.vector_schema;
    data.all_rows := counts[1];
    incomplete := counts[1] - counts[2];
    data.rows := counts[3];
    data.weight := coalesce(counts[4], counts[3]);

    PERFORM pgfcm._require(coalesce(counts[5], 0) = 0,
        format('column %s holds the weight %s', model.weight_column, coalesce(counts[6]::text, 'NULL')),
        'A weight must be 0 or between 1e-30 and 1e30, and cannot be negative or NULL.');
    IF data.rows = 0 THEN
        PERFORM pgfcm._refuse_missing(model, source, 'no row is usable, because of');
    ELSIF incomplete > 0 AND model.missing = 'error' THEN
        PERFORM pgfcm._refuse_missing(model, source, format('%s rows hold', incomplete));
    END IF;
    PERFORM pgfcm._require(data.weight > 0, format('every weight in column %s is 0', model.weight_column),
                           'Give some rows a positive weight.');

    report := nullif(concat_ws(' ',
        'Skipped ' || nullif(data.all_rows - data.rows, 0) || ' rows with missing values.',
        'Filled in the mean in ' || nullif(incomplete - (data.all_rows - data.rows), 0) || ' rows.'), '');
    IF incomplete > 0.05 * data.all_rows THEN
        RAISE WARNING '% of % rows have missing values: %', incomplete, data.all_rows,
            pgfcm._missing_by_column(model, source)
            USING DETAIL = report,
                  HINT = concat('Leave those columns out with exclude',
                                CASE model.missing WHEN 'skip' THEN ', or fill them in with missing => ''mean''' END,
                                '.');
    END IF;
END
$$;
