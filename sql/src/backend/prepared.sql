-- Prepared queries on points in memory, and on small tables.
--
-- A fit asks the same question of the same points many times, with other clusters. Writing and planning the query, and
-- unpacking the points, would take most of that time. A function that only reads cannot use PREPARE, so an open cursor
-- serves instead: its query has endlessly many rows, and each row is one run. A run gets its parameters from a second
-- cursor, which is opened just for that.

CREATE OR REPLACE FUNCTION pgfcm._receive_parameters() RETURNS pgfcm._parameters
LANGUAGE plpgsql AS $$
DECLARE
    mailbox refcursor := 'pgfcm parameters';
    parameters pgfcm._parameters;
BEGIN
    FETCH mailbox INTO parameters;
    CLOSE mailbox;
    RETURN parameters;
END
$$;

-- Every public function that may have prepared a query ends with this. After an error, the rollback sees to it.
CREATE OR REPLACE FUNCTION pgfcm._release_prepared() RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    prepared refcursor;
BEGIN
    FOR prepared IN SELECT name FROM pg_catalog.pg_cursors WHERE name ^@ 'pgfcm query ' LOOP
        CLOSE prepared;
    END LOOP;
END
$$;

-- The name of the query that asks a question of this data. It is the same as long as the query's text would be.
CREATE OR REPLACE FUNCTION pgfcm._prepared_name(
    data pgfcm._data, plan pgfcm._plan, clustering pgfcm._clustering, question text)
RETURNS text
LANGUAGE sql STABLE
RETURN 'pgfcm query ' || hashtextextended(concat_ws(
    ' ', (data).points_id, (data).fraction, pgfcm._is_in_memory(data), plan,
    (clustering).algorithm, (clustering).rule, (clustering).covariance, (clustering).m,
    pgfcm._k(clustering), pgfcm._has_costs(clustering), question), 0)::text;

CREATE OR REPLACE FUNCTION pgfcm._is_prepared(wanted text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_catalog.pg_cursors WHERE name = wanted);
END
$$;

-- The query has one value. It reads the points from $1, and as columns the fields of pgfcm._parameters and, under
-- pgvector, cluster1 ... clusterk: each one's centroid or expansion as a vector. A subquery would hand over a short
-- vector without padding, to be copied for every distance.
CREATE OR REPLACE FUNCTION pgfcm._prepare_query(name text, query text, points pgfcm._point[], plan pgfcm._plan, k int)
RETURNS void
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET enable_sort = off  -- group by hashing
SET jit = off
SET work_mem = '128MB'  -- room for the rows that it holds
AS $$
DECLARE
    prepared refcursor := name;
    path CONSTANT text := CASE plan.distances WHEN 'direct' THEN 'clusters[%s].centroid' ELSE 'expansions[%s].x' END;
    vectors CONSTANT text[] := CASE plan.backend WHEN 'vector' THEN ARRAY(
        SELECT format('%s::%s.vector AS cluster%s', format(path, j), plan.vector_schema, j)
        FROM generate_series(1, k) AS j) END;
BEGIN
    IF (SELECT count(*) FROM pg_cursors WHERE pg_cursors.name ^@ 'pgfcm query ') >= pgfcm._constant('max_prepared') THEN
        PERFORM pgfcm._release_prepared();
    END IF;
    OPEN prepared NO SCROLL FOR EXECUTE format($sql$
        SELECT (%s) AS answer
        FROM (SELECT %s
              FROM (SELECT (parameters).*
                    FROM (SELECT pgfcm._receive_parameters() AS parameters
                          FROM (SELECT generate_series(1, 2147483647)) AS runs OFFSET 0) AS received
                    OFFSET 0) AS fields OFFSET 0) AS given$sql$,
        query, pgfcm._list('{*}' || vectors)) USING points;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._run_prepared(
    type anyelement, name text, plan pgfcm._plan, clusters pgfcm._cluster[], numbers float8[], batch pgfcm._point[])
RETURNS anyelement
LANGUAGE plpgsql STABLE AS $$
DECLARE
    prepared refcursor := name;
    mailbox refcursor := 'pgfcm parameters';
    expansions CONSTANT pgfcm._point[] := pgfcm._expansions(plan, clusters);
    answer record;
BEGIN
    OPEN mailbox NO SCROLL FOR SELECT clusters, expansions, numbers, batch;
    FETCH prepared INTO answer;
    RETURN answer.answer;
END
$$;

-- SQL for an array of numbers: a literal or, in a prepared query, the parameter at a path such as clusters[2].centroid.
-- The cast, which is to a vector, is applied once a run. Its literal needs only float4's digits.
CREATE OR REPLACE FUNCTION pgfcm._array_sql(plan pgfcm._plan, path text, numbers float8[], cast_to text = NULL)
RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (plan).is_prepared THEN format('(SELECT (%s)%s)', path, '::' || cast_to)
            WHEN cast_to IS NOT NULL THEN format('%L::real[]::%s', pgfcm._in_float4(numbers), cast_to)
            ELSE coalesce(pgfcm._literal(numbers), 'NULL::float8[]') END;

CREATE OR REPLACE FUNCTION pgfcm._number_sql(plan pgfcm._plan, path text, number float8) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (plan).is_prepared THEN '(SELECT ' || path || ')' ELSE pgfcm._literal(number) END;

-- The same for each of an array's numbers.
CREATE OR REPLACE FUNCTION pgfcm._numbers_sql(plan pgfcm._plan, path text, numbers float8[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    terms text[];
BEGIN
    FOR i IN 1..cardinality(numbers) LOOP
        terms[i] := pgfcm._number_sql(plan, path || '[' || i || ']', numbers[i]);
    END LOOP;
    RETURN terms;
END
$$;
