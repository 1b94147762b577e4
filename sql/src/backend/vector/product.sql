-- Weighted sums as a matrix product. A run of rows is turned on its side: one vector holds a cluster's weights g,
-- another one feature x. Their inner product is the sum of g x. That takes k + 1 aggregates a row instead of k times d.

-- The query for the sums of one run. Held rows have their features turned only once.
CREATE OR REPLACE FUNCTION pgfcm._product_sql(
    rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering, extras pgfcm._extras)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s CONSTANT text := plan.vector_schema;
    d CONSTANT int := pgfcm._d(clustering);
    as_vector CONSTANT text := format('pg_catalog.array_agg(%%s)::%s.vector', s);
    matrix CONSTANT text := 'pg_catalog.array_agg(v::real[])';
    features text := format(
        'ARRAY(SELECT pgfcm._flattened(matrix[:][l:l])::%s.vector FROM generate_series(1, %s) AS l)', s, d);
    -- Each feature's column, less the cluster's pivot if there is one.
    columns text := 'features';
    quadratic text := 'NULL';
    squares text := 'NULL';  -- of the features, if all clusters can share them
    pivots text;
    -- Adding this and taking it away again rounds negligible weights to 0, far sooner than a test of each would.
    rounder CONSTANT float8 := plan.negligible / pgfcm._constant('float4_error') / 2;
BEGIN
    plan.negligible := 0;  -- so the weights' own formula tests nothing
    IF rows.held IS NOT NULL THEN
        features := format('(SELECT %s FROM (SELECT %s AS matrix FROM held OFFSET 0) AS run)', features, matrix);
    END IF;
    IF plan.is_centered THEN
        pivots := pgfcm._array_sql(
            plan, 'SELECT array_agg(pgfcm._vector_pivot(centroid)) FROM unnest(clusters)',
            (SELECT array_agg(pgfcm._vector_pivot(centroid)) FROM unnest(clustering.clusters)));
        columns := format('ARRAY(SELECT %s.vector_sub(unnest(features), %s))',
                          s, pgfcm._filled_sql(format('unnest((%s)[j:j])', pivots), format('%s.vector_dims(g)', s), s));
    END IF;
    IF extras.scatter = 'diagonal' AND NOT plan.is_centered THEN
        quadratic := format('ARRAY(SELECT %s.inner_product(g, unnest(squares)))', s);
        squares := format(
            'ARRAY(SELECT %1$s.vector_mul(x, x) FROM (SELECT %2$s AS x) AS nudged)',
            s, pgfcm._nudged_sql('unnest(features)', format('%s.vector_dims(ones)', s), s));
    ELSIF extras.scatter IS NOT NULL THEN
        quadratic := format($sql$
            ARRAY(SELECT %1$s.inner_product(gx, columns[generate_series(%2$s, t)])
                  FROM (SELECT t, %1$s.vector_mul(g, columns[t]) AS gx
                        FROM (SELECT generate_series(1, %3$s) AS t) AS features OFFSET 0) AS weighted)$sql$,
            s, CASE extras.scatter WHEN 'full' THEN '1' ELSE 't' END, d);
    END IF;
    RETURN format($sql$SELECT * FROM (
        WITH run AS (SELECT ARRAY[%4$s] AS weights, %11$s AS factors, ARRAY[%5$s] AS totals, %6$s AS ones,
                            %12$s AS rounder, %9$s AS matrix
                     FROM %8$s HAVING count(*) > 0 OFFSET 0),
             turned AS (SELECT weights, factors, totals, ones, rounder, %7$s AS features FROM run OFFSET 0),
             squared AS (SELECT *, %10$s AS squares FROM turned OFFSET 0),
             each_one AS (SELECT %1$s.vector_mul(%1$s.vector_sub(%1$s.vector_add(unnest(weights), rounder), rounder),
                                                 factors) AS g,
                                 unnest(totals) AS sums, ones, features, squares FROM squared),
             pivoted AS (SELECT *, %3$s AS columns FROM (SELECT *, (sums).* FROM each_one) AS sums OFFSET 0)
        SELECT j, %1$s.inner_product(g, ones), ARRAY(SELECT %1$s.inner_product(g, unnest(columns)))::%1$s.vector,
               %2$s::%1$s.vector, size, rows, objective, crisp_rows, far_error, sensitivity, closest
        FROM pivoted) AS sums$sql$,
        s, quadratic, columns, pgfcm._list(pgfcm._each(as_vector, pgfcm._weights_sql(plan, clustering))),
        pgfcm._list(pgfcm._each('ROW(%2$s, NULL, NULL, NULL, %1$s)::pgfcm._sums',
                                pgfcm._totals_by_cluster(rows, clustering, extras))),
        pgfcm._filled_sql('1', 'count(*)::int', s), features, pgfcm._from(rows),
        CASE WHEN rows.held IS NULL THEN matrix ELSE 'NULL' END, squares,
        format(as_vector, pgfcm._row_factor_sql(rows, clustering)),
        pgfcm._filled_sql(pgfcm._literal(rounder), 'count(*)::int', s));
END
$$;
