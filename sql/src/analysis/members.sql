-- Rows with their clusters. A row is a member of the one cluster that the result table gives it.

-- The same clusters without the work of soft memberships.
CREATE OR REPLACE FUNCTION pgfcm._crisp(model pgfcm._model) RETURNS pgfcm._model
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    model.rule := 'nearest';
    RETURN model;
END
$$;

-- The membership layers on the rows of a level that have weight. They keep the carried columns first, and
-- with_features the features too.
CREATE OR REPLACE FUNCTION pgfcm._members(
    model pgfcm._model, data pgfcm._data, level float8, carried text[] = '{}', with_features boolean = true)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows := CASE WHEN carried = '{}' THEN pgfcm._level_rows(model, data, level)
                             ELSE pgfcm._scale(pgfcm._read(model, data.source, carried, level, data.seed), model) END;
BEGIN
    rows.filter := nullif(concat_ws(' AND ', rows.filter, rows.weight || ' > ''0'''), '');
    IF with_features THEN
        rows.keep := rows.keep || pgfcm._x_columns(rows);
    END IF;
    RETURN pgfcm._memberships(rows, model);
END
$$;

-- The squared Euclidean distance from a member to the one of these round clusters that has its number.
CREATE OR REPLACE FUNCTION pgfcm._own_distance_sql(rows pgfcm._rows, clusters pgfcm._cluster[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    branches text[];
BEGIN
    FOR j IN 1..cardinality(clusters) LOOP
        branches[j] := format('WHEN %s THEN %s', j, pgfcm._distance_sql(rows, clusters[j], j, false, false));
    END LOOP;
    RETURN format('CASE j %s END', array_to_string(branches, ' '));
END
$$;

-- A NULL in the place of each of a pass's tallies.
CREATE OR REPLACE FUNCTION pgfcm._no_tallies(rows pgfcm._rows, model pgfcm._model) RETURNS text[]
LANGUAGE sql STABLE
RETURN pgfcm._each('NULL::float8', cardinality(pgfcm._tallies(rows, model, NULL, NULL)));

-- The moments of each cluster's members, with variances if covariance is diagonal, and the sum over them of
-- each of the figures, times the weight: totals[j][1] is their number, and totals[j][2] the first such sum.
CREATE OR REPLACE FUNCTION pgfcm._member_sums(
    model pgfcm._model, data pgfcm._data, level float8, rows pgfcm._rows, pivots pgfcm._cluster[], covariance text,
    figures text[] = '{}', OUT moments pgfcm._moments[], OUT totals float8[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    tallies text[] := pgfcm._no_tallies(rows, model);
    answer jsonb;
    sums pgfcm._sums[];
BEGIN
    tallies[1] := format('ARRAY[%s]', pgfcm._list(
        'count(*)::float8'::text || pgfcm._each(format('sum(%s)', pgfcm._weighted(rows, '%s')), figures)));
    answer := pgfcm._ask(NULL::jsonb, data, level, format(
        'SELECT pg_catalog.jsonb_agg(sums) FROM (%s) AS sums (j, weight, linear, quadratic, tally)',
        CASE rows.shape
            WHEN 'vector' THEN pgfcm._sums_of_vectors(rows, 'j', rows.weight, tallies, pivots, covariance, false)
            ELSE pgfcm._sums_by_cluster(rows, 'j', rows.weight, tallies, pivots, covariance, false) END));
    PERFORM pgfcm._require_rows(data, jsonb_array_length(answer));
    sums := ARRAY(SELECT jsonb_populate_recordset(NULL::pgfcm._sums, answer));
    moments := (pgfcm._to_pass(sums, model.clusters, pivots)).moments;
    SELECT array_agg(coalesce(tally, array_fill(0::float8, ARRAY[1 + cardinality(figures)])) ORDER BY j) INTO totals
    FROM generate_series(1, model.k) AS j LEFT JOIN jsonb_to_recordset(answer) AS s (j int, tally float8[]) USING (j);
END
$$;

-- The moments of all clusters together.
CREATE OR REPLACE FUNCTION pgfcm._overall(moments pgfcm._moments[]) RETURNS pgfcm._moments
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    overall pgfcm._moments := moments[1];
BEGIN
    FOR j IN 2..cardinality(moments) LOOP
        overall := pgfcm._merge(overall, 1, moments[j]);
    END LOOP;
    RETURN overall;
END
$$;

-- Each feature's variance.
CREATE OR REPLACE FUNCTION pgfcm._variances(moments pgfcm._moments) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    d CONSTANT int := cardinality(moments.mean);
    scatter CONSTANT float8[] := moments.scatter;
    variances float8[];
BEGIN
    FOR l IN 1..d LOOP
        variances[l] := coalesce(scatter[pgfcm._diagonal(scatter, d, l)] / nullif(moments.weight, 0), 0);
    END LOOP;
    RETURN variances;
END
$$;

-- The first count members in an order, as rows of key jsonb, cluster int, and the outputs.
-- rows carries the columns that identify a row, which are named in copied.
CREATE OR REPLACE FUNCTION pgfcm._first_members(
    source pgfcm._source, rows pgfcm._rows, copied text[], outputs text[], ordering text, count bigint,
    only_distinct boolean = false)
RETURNS SETOF record
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET min_parallel_table_scan_size = 0
SET parallel_setup_cost = 4000
SET parallel_tuple_cost = 0.002
AS $$
DECLARE
    kept CONSTANT text[] := rows.keep[:cardinality(copied)];
    key CONSTANT text := format('(SELECT pg_catalog.to_jsonb(key.*) FROM (SELECT %s) AS key)', pgfcm._list(
        ARRAY(SELECT format('%s AS %I', kept[i], copied[i]) FROM generate_subscripts(copied, 1) AS i)));
    query CONSTANT text := format(
        'SELECT %s, j, %s FROM (SELECT %s %s AS place, %s, j, %s FROM %s ORDER BY 1 LIMIT %s) AS first
         ORDER BY first.place, 1',
        key, pgfcm._list(pgfcm._each('o%s', cardinality(outputs))),
        CASE WHEN only_distinct THEN 'DISTINCT ON (1)' END, ordering, pgfcm._list(kept),
        pgfcm._list(pgfcm._each('%s AS o%s', outputs)), pgfcm._from(rows), count);
BEGIN
    PERFORM pgfcm._use_callers_path(source);
    RETURN QUERY EXECUTE query;
END
$$;

-- The columns that identify a row: the key or, without one, all.
CREATE OR REPLACE FUNCTION pgfcm._identifying_columns(source pgfcm._source) RETURNS text[]
LANGUAGE sql STABLE
RETURN coalesce(nullif((source).key, '{}'), pgfcm._copied_columns(source));
