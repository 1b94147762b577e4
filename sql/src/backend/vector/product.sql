-- Weighted sums as a matrix product. A run of rows is turned on its side: one vector holds a cluster's weights g,
-- another one feature x. Their inner product is the sum of g x. That takes k + 1 aggregates a row instead of k times d.

-- The query for one run's weights, totals and rows, each as an array, and for some vectors of its length.
CREATE OR REPLACE FUNCTION pgfcm._run_sql(
    rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering, extras pgfcm._extras)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s CONSTANT text := plan.vector_schema;
    as_vector CONSTANT text := format('pg_catalog.array_agg(%%s)::%s.vector', s);
    -- Adding this and taking it away again rounds negligible weights to 0, far sooner than a test of each would.
    rounder CONSTANT float8 := plan.negligible / pgfcm._constant('float4_error') / 2;
BEGIN
    RETURN format(
        'SELECT ARRAY[%s] AS weights, %s AS factors, ARRAY[%s] AS totals, %s AS ones, %s AS rounder,
                pg_catalog.array_agg(v::real[]) AS matrix
         FROM %s HAVING count(*) > 0',
        pgfcm._list(pgfcm._each(as_vector, pgfcm._weights_sql(plan, clustering, negligible => 0))),
        format(as_vector, pgfcm._row_factor_sql(rows, clustering)),
        pgfcm._list(pgfcm._each('ROW(%2$s, NULL, NULL, NULL, %1$s)::pgfcm._sums',
                                pgfcm._totals_by_cluster(rows, clustering, extras))),
        pgfcm._filled_sql('1', 'count(*)::int', s), pgfcm._filled_sql(pgfcm._literal(rounder), 'count(*)::int', s),
        pgfcm._from(rows));
END
$$;

-- An array of a run's features, from its matrix. Held rows are turned only once.
CREATE OR REPLACE FUNCTION pgfcm._turned_sql(rows pgfcm._rows, d int, vector_schema text) RETURNS text
LANGUAGE sql STABLE
RETURN format(
    CASE WHEN (rows).held IS NULL THEN '%s'
         ELSE '(SELECT %s FROM (SELECT pg_catalog.array_agg(v::real[]) AS matrix FROM held OFFSET 0) AS run)' END,
    format('ARRAY(SELECT pgfcm._flattened(matrix[:][l:l])::%s.vector FROM generate_series(1, %s) AS l)',
           vector_schema, d));

-- An array with an element for each entry (t, l) of a scatter: a function of two vectors. The first is an expression
-- in t, and the second is element l of the array columns.
CREATE OR REPLACE FUNCTION pgfcm._entries_sql(function text, first text, d int, scatter text) RETURNS text
LANGUAGE sql STABLE
RETURN format($sql$
    ARRAY(SELECT %s(first, columns[generate_series(%s, t)])
          FROM (SELECT t, %s AS first FROM (SELECT generate_series(1, %s) AS t) AS features OFFSET 0) AS firsts)$sql$,
    function, CASE scatter WHEN 'full' THEN '1' ELSE 't' END, first, d);

-- The query for the sums of one run.
CREATE OR REPLACE FUNCTION pgfcm._product_sql(
    rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering, extras pgfcm._extras)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s CONSTANT text := plan.vector_schema;
    d CONSTANT int := pgfcm._d(clustering);
    -- Each feature's column, less the cluster's pivot if there is one.
    columns text := 'features';
    quadratic text := 'NULL';
    squares text := 'NULL';  -- the products of the features, if it pays all clusters to share them
    pivots text;
BEGIN
    IF plan.is_centered THEN
        pivots := pgfcm._array_sql(
            plan, 'SELECT array_agg(pgfcm._vector_pivot(centroid)) FROM unnest(clusters)',
            (SELECT array_agg(pgfcm._vector_pivot(centroid)) FROM unnest(clustering.clusters)));
        columns := format('ARRAY(SELECT %s.vector_sub(unnest(features), %s))',
                          s, pgfcm._filled_sql(format('unnest((%s)[j:j])', pivots), format('%s.vector_dims(g)', s), s));
    END IF;
    IF NOT plan.is_centered AND (extras.scatter = 'diagonal' OR extras.scatter = 'full' AND pgfcm._k(clustering) > d)
    THEN
        squares := format('(SELECT %s FROM (SELECT ARRAY(SELECT %s) AS columns OFFSET 0) AS nudged)',
                          pgfcm._entries_sql(s || '.vector_mul', 'columns[t]', d, extras.scatter),
                          pgfcm._nudged_sql('unnest(features)', format('%s.vector_dims(ones)', s), s));
        quadratic := format('ARRAY(SELECT %s.inner_product(g, unnest(squares)))', s);
    ELSIF extras.scatter IS NOT NULL THEN
        quadratic := pgfcm._entries_sql(s || '.inner_product', s || '.vector_mul(g, columns[t])', d, extras.scatter);
    END IF;
    RETURN format($sql$SELECT * FROM (
        WITH run AS (%2$s OFFSET 0),
             turned AS (SELECT weights, factors, totals, ones, rounder, %3$s AS features FROM run OFFSET 0),
             squared AS (SELECT *, %4$s AS squares FROM turned OFFSET 0),
             each_one AS (SELECT %1$s.vector_mul(%1$s.vector_sub(%1$s.vector_add(unnest(weights), rounder), rounder),
                                                 factors) AS g,
                                 unnest(totals) AS sums, ones, features, squares FROM squared),
             pivoted AS (SELECT *, %5$s AS columns FROM (SELECT *, (sums).* FROM each_one) AS sums OFFSET 0)
        SELECT j, %1$s.inner_product(g, ones), ARRAY(SELECT %1$s.inner_product(g, unnest(columns)))::%1$s.vector,
               %6$s::%1$s.vector, size, rows, objective, crisp_rows, far_error, sensitivity, closest
        FROM pivoted) AS sums$sql$,
        s, pgfcm._run_sql(rows, plan, clustering, extras), pgfcm._turned_sql(rows, d, s), squares, columns, quadratic);
END
$$;
