-- Weighted sums as a matrix product. A block of rows is turned on its side: one vector holds a cluster's weights g,
-- another one feature x. Their inner product is the sum of g x. That takes k + d aggregates a row instead of k times d.

-- The query for a block's columns as one array of vectors: ones, and then each feature.
CREATE OR REPLACE FUNCTION pgfcm._block_columns_sql(data pgfcm._data, plan pgfcm._plan, d int, condition text)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows;
BEGIN
    IF plan.layout = 'array' AND NOT pgfcm._is_in_memory(data) AND d <= pgfcm._constant('max_columns') THEN
        plan.layout := 'columns';
    END IF;
    rows := pgfcm._feature_rows(data, plan, d, '{}', true, condition);
    IF plan.layout = 'vector' THEN
        rows := pgfcm._layer(rows, '{v::real[] AS x}');
    END IF;
    RETURN format('SELECT ARRAY[%s] FROM %s', pgfcm._list(pgfcm._each(
        format('pg_catalog.array_agg(%%s)::%s.vector', plan.vector_schema), '''1''::real'::text || rows.x)),
        pgfcm._from(rows));
END
$$;

-- The query for one block's sums: a row for each cluster, with its totals, and vectors for the rest.
CREATE OR REPLACE FUNCTION pgfcm._block_sql(
    rows pgfcm._rows, plan pgfcm._plan, clustering pgfcm._clustering, extras pgfcm._extras, columns_sql text)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s CONSTANT text := plan.vector_schema;
BEGIN
    RETURN format($sql$
        SELECT (totals).*, ARRAY(SELECT %1$s.inner_product(g, unnest(columns)))::%1$s.vector AS firsts,
               %2$s::%1$s.vector AS seconds
        FROM (SELECT unnest(weights) AS g, unnest(totals) AS totals, columns
              FROM (SELECT ARRAY[%3$s] AS weights, ARRAY[%4$s] AS totals, (%5$s) AS columns
                    FROM %6$s HAVING count(*) > 0 OFFSET 0) AS block OFFSET 0) AS clusters$sql$,
        s,
        CASE WHEN extras.scatter IS NULL THEN 'NULL' ELSE format($sql$
            ARRAY(SELECT %1$s.inner_product(gx, columns[generate_series(%2$s, t)])
                  FROM (SELECT t, %1$s.vector_mul(g, columns[t]) AS gx
                        FROM (SELECT generate_series(2, %3$s) AS t) AS features OFFSET 0) AS weighted)$sql$,
            s, CASE extras.scatter WHEN 'full' THEN '2' ELSE 't' END, pgfcm._d(clustering) + 1) END,
        pgfcm._list(pgfcm._each(format('pg_catalog.array_agg(%%s)::%s.vector', s),
                                pgfcm._weights_sql(rows, plan, clustering))),
        pgfcm._list(pgfcm._each('ROW(%2$s, NULL, NULL, NULL, %1$s)::pgfcm._sums',
                                pgfcm._totals_by_cluster(rows, clustering, extras))),
        columns_sql, pgfcm._from(rows));
END
$$;

-- The query that adds up such rows. Its columns are those of pgfcm._sums.
CREATE OR REPLACE FUNCTION pgfcm._add_blocks_sql(blocks text, vector_schema text) RETURNS text
LANGUAGE sql STABLE
RETURN format($sql$
    SELECT j, firsts[1], firsts[2:], seconds, size, rows, objective, crisp_rows, far_error, sensitivity, closest
    FROM (SELECT j, %s AS firsts, %s AS seconds, sum(size) AS size, sum(rows) AS rows, sum(objective) AS objective,
                 sum(crisp_rows) AS crisp_rows, sum(far_error) AS far_error, max(sensitivity) AS sensitivity,
                 min(closest) AS closest
          FROM %s GROUP BY j OFFSET 0) AS clusters$sql$,
    pgfcm._vector_sum_sql('firsts', vector_schema), pgfcm._vector_sum_sql('seconds', vector_schema), blocks);

-- Runs a query over every so many blocks, from the one that starts at the given page. Such a query is never parallel
-- by itself, but PostgreSQL shares out the calls of a function that is this costly among its workers.
CREATE OR REPLACE FUNCTION pgfcm._sum_blocks(query text, first_page bigint) RETURNS SETOF pgfcm._sums
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 100000000 ROWS 10
SET enable_seqscan = off
SET enable_sort = off
SET enable_memoize = off
SET max_parallel_workers_per_gather = 0
AS $$
BEGIN
    RETURN QUERY EXECUTE query USING first_page;
END
$$;

-- The condition for a table's rows in the block at hand.
CREATE OR REPLACE FUNCTION pgfcm._in_block_sql() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'source.ctid >= page_range.low AND source.ctid < page_range.high';

-- The query for a table's sums, from that for one block of its pages. Memory holds one block at a time.
CREATE OR REPLACE FUNCTION pgfcm._all_blocks_sql(data pgfcm._data, block text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A page holds 291 rows at most, and a vector 16,000 numbers.
    most_pages CONSTANT float8 := 54 / data.fraction;
    block_pages CONSTANT bigint := ceil(least(pgfcm._constant('block_rows') * data.pages / pgfcm._size(data),
                                              most_pages));
    -- Workers cannot read a temporary table.
    shares CONSTANT int := CASE WHEN pgfcm._schema_of((data.source).relation) = 'pg_temp' THEN 1 ELSE least(
        1 + current_setting('max_parallel_workers_per_gather')::int, ceil(data.pages / 2.0 / block_pages)) END;
    query CONSTANT text := pgfcm._add_blocks_sql(format($sql$
        (SELECT format('(%%s,0)', page)::tid AS low, format('(%%s,0)', page + %1$s)::tid AS high
         FROM generate_series($1, %2$s, %3$s) AS page OFFSET 0) AS page_range, LATERAL (%4$s) AS blocks$sql$,
        block_pages, data.pages - 1, block_pages * shares, block), data.vector_schema);
BEGIN
    IF shares = 1 THEN
        RETURN format('SELECT * FROM pgfcm._sum_blocks(%L::text, 0::bigint) OFFSET 0', query);
    END IF;
    RETURN (SELECT string_agg(format('SELECT * FROM pgfcm._sum_blocks(%L::text, %s::bigint)', query,
                                     share * block_pages),
                              E'\nUNION ALL ')
            FROM generate_series(0, shares - 1) AS share);
END
$$;
