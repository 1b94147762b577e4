-- The two operations on a covariance that take d³ steps, for all clusters at once and in float4, where pgvector does a
-- whole inner loop in one call. Each matrix is the x of a point.

-- Whether there is pgvector, and loops over some matrices of d rows would take longer than a query takes to plan.
CREATE OR REPLACE FUNCTION pgfcm._repays_float4(matrices pgfcm._point[], d int, vector_schema text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN vector_schema IS NOT NULL AND cardinality(matrices[1].x) > d AND d >= 10
   AND cardinality(matrices) * d ^ 3 >= 20000;

-- The covariances' whiteners, as far as float4 can find them; NULL for the others.
--
-- Step l of Crout's method adds an element to each of d lines. Line t is row t of the Cholesky factor until step t, and
-- column t of the whitener from then on.
CREATE OR REPLACE FUNCTION pgfcm._float4_whiteners(covariances pgfcm._point[], d int, vector_schema text)
RETURNS pgfcm._point[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    least_pivot CONSTANT float8 := 1e-3;  -- of its variance, which leaves it four digits
    whiteners pgfcm._point[];
BEGIN
    IF NOT pgfcm._repays_float4(covariances, d, vector_schema) THEN
        RETURN NULL;
    END IF;
    EXECUTE format($sql$
        SELECT array_agg(pgfcm._as_point((
            WITH RECURSIVE steps (l, lines, whitener) AS (
                SELECT 1, array_fill('[0]'::%1$s.vector, ARRAY[$2]), '{}'::float8[]
                UNION ALL
                SELECT l + 1, next.lines, whitener || next.elements[:l]
                FROM (SELECT *, sqrt(abs(variance - %1$s.inner_product(own, own))) AS pivot
                      FROM (SELECT *, lines[l] AS own, x[l * (l + 1) / 2] AS variance FROM steps) AS step
                      WHERE variance BETWEEN 1e-12 AND 1e12 AND %1$s.inner_product(own, own) < (1 - $3) * variance
                      OFFSET 0) AS step,
                LATERAL (
                    SELECT array_agg(%1$s.vector_concat(CASE t WHEN l THEN %1$s.vector_sub(line, line) ELSE line END,
                                                        ARRAY[element]::%1$s.vector)) AS lines,
                           array_agg(element) AS elements
                    FROM (SELECT t, line,
                                 CASE WHEN t = l THEN 1
                                      WHEN t < l THEN -%1$s.inner_product(line, own)
                                      ELSE x[t * (t - 1) / 2 + l] - %1$s.inner_product(line, own) END / pivot AS element
                          FROM (SELECT generate_series(1, $2) AS t, unnest(lines) AS line) AS each_line
                          OFFSET 0) AS each_line) AS next)
            SELECT whitener FROM steps WHERE l > $2)))
        FROM (SELECT x[:] FROM unnest($1) OFFSET 0) AS covariances$sql$, vector_schema)
    INTO whiteners USING covariances, d, least_pivot;
    RETURN whiteners;
END
$$;

-- Aᵀ A for each lower triangular or diagonal matrix A: the inner products of its columns.
CREATE OR REPLACE FUNCTION pgfcm._grams(matrices pgfcm._point[], d int, vector_schema text) RETURNS pgfcm._point[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT pgfcm._repays_float4(matrices, d, vector_schema) THEN
        RETURN ARRAY(SELECT pgfcm._as_point(pgfcm._gram(x, d)) FROM unnest(matrices));
    END IF;
    EXECUTE format($sql$
        SELECT array_agg(pgfcm._as_point(ARRAY(
            SELECT %1$s.inner_product(own, unnest(columns[:t]))
            FROM (SELECT generate_series(1, $2) AS t, unnest(columns) AS own) AS each_column)))
        FROM (SELECT ARRAY(
                  SELECT (array_fill(0::float8, ARRAY[l - 1])
                          || ARRAY(SELECT x[t * (t - 1) / 2 + l] FROM (SELECT generate_series(l, $2) AS t) AS below)
                         )::%1$s.vector
                  FROM generate_series(1, $2) AS l) AS columns
              FROM (SELECT x[:] FROM unnest($1) OFFSET 0) AS matrices OFFSET 0) AS turned$sql$, vector_schema)
    INTO matrices USING matrices, d;
    RETURN matrices;
END
$$;
