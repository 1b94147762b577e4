-- Each feature's statistics, over all rows or by cluster.

-- The weighted mean, variance and, with_range, the extremes of the rows' values, less their pivots and times their
-- factors, which keeps squares in range. The pivots are SQL. Missing values are left out; so is a group without any.
CREATE OR REPLACE FUNCTION pgfcm._statistics(
    data pgfcm._data, rows pgfcm._rows, pivots text[], factors float8[], group_by text, with_range boolean = false)
RETURNS TABLE (j int, l int, weight float8, mean float8, variance float8, low float8, high float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    features_a_scan CONSTANT int := 300;  -- a layer has room for the aggregates of this many
    imputes CONSTANT boolean := pgfcm._imputes(data.space);
    total CONSTANT text := CASE WHEN rows.weight IS NULL THEN 'count(*)' ELSE 'sum(row_weight)' END
                           || CASE WHEN imputes THEN ' FILTER (WHERE y%1$s IS NOT NULL)' ELSE '' END;
    aggregates CONSTANT text := format(
        'ARRAY[j, %%1$s, %s, %s, %s]',
        total,
        CASE WHEN rows.weight IS NULL THEN 'avg(y%1$s), var_pop(y%1$s)'
             ELSE format('%1$s, sum(row_weight * y%%1$s * y%%1$s) / %2$s - pgfcm._flush(%1$s) ^ ''2''',
                         'sum(row_weight * y%1$s) / ' || total, total) END,
        CASE WHEN with_range THEN 'min(y%1$s), max(y%1$s)' ELSE 'NULL, NULL' END);
    value text;
    terms text[];
    selected text[];
    answer float8[];
    figures float8[];
BEGIN
    FOR start IN 1..cardinality(rows.x) BY features_a_scan LOOP
        terms := ARRAY[format('%s AS row_weight', pgfcm._weighted(rows)), format('%s AS group_number', group_by)];
        selected := '{}';
        FOR t IN start..least(start + features_a_scan - 1, cardinality(rows.x)) LOOP
            value := concat('(', rows.x[t], ' - ', pivots[t], ')', ' * ' || pgfcm._literal(nullif(factors[t], 1)));
            IF imputes THEN
                value := format('CASE WHEN %s THEN %s END', pgfcm._finite_sql(rows.x[t]), value);
            END IF;
            terms := terms || format('%s AS y%s', value, t);
            selected := selected || format(aggregates, t);
        END LOOP;
        rows.keep := '{}';
        answer := pgfcm._ask(NULL::float8[], data, format(
            'SELECT pg_catalog.array_agg(figures) FROM (
                 SELECT ARRAY[%s] AS figures FROM (SELECT group_number AS j, * FROM %s) AS rows GROUP BY j) AS groups',
            pgfcm._list(selected), pgfcm._from(pgfcm._layer(rows, terms))));
        CONTINUE WHEN answer IS NULL;
        FOREACH figures SLICE 1 IN ARRAY answer LOOP
            CONTINUE WHEN (figures[3] > 0) IS NOT TRUE;
            j := figures[1];
            l := figures[2];
            weight := figures[3];
            mean := figures[4];
            -- Equal values leave only rounding error.
            variance := CASE WHEN figures[5] > 1e-13 * pgfcm._flush(mean) ^ 2 THEN figures[5] ELSE 0 END;
            low := figures[6];
            high := figures[7];
            RETURN NEXT;
        END LOOP;
    END LOOP;
END
$$;
