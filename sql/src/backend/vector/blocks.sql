-- Reading a table in blocks, which are ranges of its pages. Memory holds one block at a time.

-- Runs a query over every so many blocks, from the one that starts at the given page. Such a query is never parallel
-- by itself, but PostgreSQL shares out the calls of a function that is this costly among its workers.
CREATE OR REPLACE FUNCTION pgfcm._sum_blocks(query text, first_page bigint) RETURNS SETOF pgfcm._sums
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 100000000 ROWS 10
SET enable_seqscan = off
SET enable_sort = off
SET enable_memoize = off
SET max_parallel_workers_per_gather = 0
SET work_mem = '64MB'  -- room for a block
AS $$
BEGIN
    RETURN QUERY EXECUTE query USING first_page;
END
$$;

-- The condition for a table's rows in the block at hand.
CREATE OR REPLACE FUNCTION pgfcm._in_block_sql() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'source.ctid >= page_range.low AND source.ctid < page_range.high';

-- The query for a table's sums, from that for the run of one block.
CREATE OR REPLACE FUNCTION pgfcm._all_blocks_sql(data pgfcm._data, plan pgfcm._plan, run text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Workers cannot read a temporary table.
    shares CONSTANT int := CASE
        WHEN pgfcm._schema_of((data.source).relation) = 'pg_temp' THEN 1
        ELSE least(1 + current_setting('max_parallel_workers_per_gather')::int,
                   ceil(pgfcm._size(data) / pgfcm._constant('block_rows'))) END;
    -- A product's block must fit a vector. Grouping spreads a block's rows over the clusters, so it can take more.
    rows CONSTANT float8 := pgfcm._constant('block_rows') * CASE plan.sums WHEN 'product' THEN 1 ELSE 8 END;
    blocks CONSTANT float8 := shares * ceil(pgfcm._size(data) / rows / shares);
    block_pages CONSTANT bigint := ceil(data.pages / blocks);
    query CONSTANT text := pgfcm._add_runs_sql(format($sql$
        (SELECT format('(%%s,0)', page)::tid AS low, format('(%%s,0)', page + %1$s)::tid AS high
         FROM generate_series($1, %2$s, %3$s) AS page OFFSET 0) AS page_range, LATERAL (%4$s)$sql$,
        block_pages, data.pages - 1, block_pages * shares, run), plan.vector_schema);
BEGIN
    RETURN (
        SELECT string_agg(format('SELECT * FROM pgfcm._sum_blocks(%L::text, %s::bigint)', query, share * block_pages),
                          E'\nUNION ALL ')
               || CASE shares WHEN 1 THEN ' OFFSET 0' ELSE '' END
        FROM generate_series(0, shares - 1) AS share);
END
$$;
