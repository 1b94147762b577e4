-- Counting the rows, and applying the rules for missing values and weights.

-- For each column, the number of rows in which it has no value.
CREATE OR REPLACE FUNCTION pgfcm._missing_counts(data pgfcm._data) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows CONSTANT pgfcm._rows := pgfcm._read(data);
    counts text;
BEGIN
    SELECT string_agg(format('count(*) FILTER (WHERE (%s) IS NOT TRUE)', has_value), ', ' ORDER BY slot) INTO counts
    FROM (SELECT slot,
                 pgfcm._has_value_sql(slot, min(kind), max(element) IS NOT NULL, array_agg(rows.x[ordinality::int]))
          FROM unnest((data.space).features) WITH ORDINALITY GROUP BY slot) AS columns (slot, has_value);
    RETURN pgfcm._select(NULL::bigint[], data.source, format('SELECT ARRAY[%s] FROM %s', counts, pgfcm._from(rows)));
END
$$;

-- For a message: the columns that have missing values, with those counts, which may be at hand.
CREATE OR REPLACE FUNCTION pgfcm._missing_by_column(data pgfcm._data, counts bigint[] = NULL) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    counts := coalesce(counts, pgfcm._missing_counts(data));
    RETURN pgfcm._some(ARRAY(SELECT format('%s (%s)', name, counts[slot])
                             FROM pgfcm._feature_columns((data.space).features) WHERE counts[slot] > 0));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._refuse_missing(data pgfcm._data, message text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE EXCEPTION '% NULL, NaN or infinity: %', message, pgfcm._missing_by_column(data)
        USING ERRCODE = 'null_value_not_allowed',
              HINT = 'Leave those columns out, or choose missing => ''skip'' or ''mean''.';
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._require_complete(data pgfcm._data) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows CONSTANT pgfcm._rows := pgfcm._read(data);
BEGIN
    IF pgfcm._ask(NULL::boolean, data, format('SELECT true FROM %s WHERE %s IS NOT TRUE LIMIT 1',
                                              pgfcm._from(rows), rows.is_complete)) THEN
        PERFORM pgfcm._refuse_missing(data, 'rows hold');
    END IF;
END
$$;

-- Counts a table or a fraction of it, in one pass.
CREATE OR REPLACE FUNCTION pgfcm._count(data pgfcm._data) RETURNS pgfcm._counts
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows CONSTANT pgfcm._rows := pgfcm._read(data);
    is_usable CONSTANT text := pgfcm._usable_sql(rows, data.space);
    weight_figures CONSTANT text := CASE WHEN rows.weight IS NOT NULL THEN format($sql$,
        count(*) FILTER (WHERE %2$s AND %1$s > '0'), sum(%1$s) FILTER (WHERE %2$s AND %1$s > '0'),
        count(*) FILTER (WHERE %3$s IS NOT TRUE), min(%1$s) FILTER (WHERE %3$s IS NOT TRUE)$sql$,
        rows.weight, is_usable, format('pgfcm._is_valid_weight(%s)', rows.weight)) END;
    counts CONSTANT float8[] := pgfcm._select(NULL::float8[], data.source, format(
        'SELECT ARRAY[count(*), count(*) FILTER (WHERE %s), count(*) FILTER (WHERE %s)%s]::float8[] FROM %s',
        rows.is_complete, is_usable, weight_figures, pgfcm._from(rows)));
    counted pgfcm._counts;
BEGIN
    counted.all_rows := counts[1];
    counted.complete := counts[2];
    counted.usable := counts[3];
    counted.weighty := coalesce(counts[4], counted.usable);
    counted.weight := coalesce(counts[5], counted.weighty);
    counted.bad_weights := coalesce(counts[6], 0);
    counted.bad_weight := counts[7];
    RETURN counted;
END
$$;

-- The columns that have no value in most rows, unless all are so.
CREATE OR REPLACE FUNCTION pgfcm._sparse_columns(data pgfcm._data, counts pgfcm._counts) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names CONSTANT text[] := pgfcm._column_names((data.space).features);
    sparse text[];
BEGIN
    IF 2 * counts.complete >= counts.all_rows THEN
        RETURN '{}';  -- which spares the usual table a scan
    END IF;
    sparse := ARRAY(SELECT name FROM unnest(names, pgfcm._missing_counts(data)) AS c (name, missing)
                    WHERE 2 * missing > counts.all_rows);
    RETURN CASE WHEN sparse = names THEN '{}' ELSE sparse END;
END
$$;

-- The table with its counts, for a fit, and a sentence about rows with missing values, if there are any.
CREATE OR REPLACE FUNCTION pgfcm._count_to_fit(INOUT data pgfcm._data, counts pgfcm._counts, OUT note text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    space CONSTANT pgfcm._space := data.space;
    incomplete CONSTANT bigint := counts.all_rows - counts.complete;
    worrying_share CONSTANT float8 := 0.05;
    way_out CONSTANT text := concat(
        'leave those columns out with exclude',
        CASE space.missing WHEN 'skip' THEN ', or fill them in with missing => ''mean''' END, '.');
    holes text;
    missing bigint[] := array_fill(0, ARRAY[space.features[cardinality(space.features)].slot]);
BEGIN
    PERFORM pgfcm._require_valid_weights(counts.bad_weights, space.weight_column, counts.bad_weight);
    IF counts.usable = 0 THEN
        PERFORM pgfcm._refuse_missing(data, 'no row is usable, because of');
    ELSIF incomplete > 0 AND space.missing = 'error' THEN
        PERFORM pgfcm._refuse_missing(data, format('%s rows hold', incomplete));
    END IF;
    PERFORM pgfcm._require(counts.weight > 0, format('every weight in column %s is 0', space.weight_column),
                           'Give some rows a positive weight.');

    IF incomplete > 0 AND NOT pgfcm._is_given(data.source) THEN
        missing := pgfcm._missing_counts(data);
        holes := pgfcm._missing_by_column(data, missing);
    END IF;
    note := nullif(concat_ws(' ',
        'Skipped ' || pgfcm._how_many(nullif(counts.all_rows - counts.usable, 0), 'row')
            || ' with missing values in ' || holes || '. To keep them, ' || way_out,
        'Filled in the mean in ' || pgfcm._how_many(nullif(counts.usable - counts.complete, 0), 'row') || '.'), '');
    IF incomplete > worrying_share * counts.all_rows AND holes IS NOT NULL THEN
        RAISE WARNING '% of % rows have missing values: %', incomplete, counts.all_rows, holes
            USING DETAIL = format(CASE space.missing WHEN 'mean' THEN 'The fit skips %s of them, and fills in the rest.'
                                                     ELSE 'The fit skips %s of them.' END,
                                  counts.all_rows - counts.usable),
                  HINT = 'You can ' || way_out;
    END IF;
    data.all_rows := counts.all_rows;
    data.missing_shares := pgfcm._times(1::float8 / counts.all_rows, missing);
    data.rows := counts.usable;
    data.weight := counts.weight;
    -- Citus has no snapshot across shards, so a later pass may meet other rows.
    data.is_complete := counts.usable = counts.all_rows AND (data.source).distribution_column IS NULL;
END
$$;
