-- The two operations on a covariance that take d³ steps, for all clusters at once. Each matrix is the x of a point.
-- Given pgvector's schema, they run in float4, where a whole inner loop is one call.

CREATE OR REPLACE FUNCTION pgfcm._as_point(x float8[]) RETURNS pgfcm._point
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(NULL, NULL, x)::pgfcm._point;

-- Whether loops over some matrices of d rows would take longer than a query takes to plan.
CREATE OR REPLACE FUNCTION pgfcm._repays_a_query(matrices pgfcm._point[], d int) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN cardinality(matrices[1].x) > d AND d >= 10 AND cardinality(matrices) * d ^ 3 >= 20000;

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
    IF vector_schema IS NOT NULL AND pgfcm._repays_a_query(covariances, d) THEN
        EXECUTE format($sql$
            SELECT array_agg(pgfcm._as_point((
                WITH RECURSIVE steps (l, lines, whitener) AS (
                    SELECT 1, array_fill('[0]'::%1$s.vector, ARRAY[$2]), '{}'::float8[]
                    UNION ALL
                    SELECT l + 1, next.lines, whitener || next.elements[:l]
                    FROM (SELECT *, sqrt(abs(variance - %1$s.inner_product(pivot_line, pivot_line))) AS pivot
                          FROM (SELECT *, lines[l] AS pivot_line, x[l * (l + 1) / 2] AS variance FROM steps) AS step
                          WHERE variance BETWEEN 1e-12 AND 1e12
                            AND %1$s.inner_product(pivot_line, pivot_line) < (1 - $3) * variance OFFSET 0) AS step,
                         LATERAL (
                             SELECT array_agg(%1$s.vector_concat(
                                        CASE t WHEN l THEN %1$s.vector_sub(line, line) ELSE line END,
                                        ARRAY[element]::%1$s.vector)) AS lines, array_agg(element) AS elements
                             FROM (SELECT t, line, CASE WHEN t = l THEN 1
                                                        WHEN t < l THEN -%1$s.inner_product(line, pivot_line)
                                                        ELSE x[t * (t - 1) / 2 + l]
                                                             - %1$s.inner_product(line, pivot_line) END / pivot AS element
                                   FROM (SELECT generate_series(1, $2) AS t, unnest(lines) AS line) AS each_line
                                   OFFSET 0) AS each_line) AS next)
                SELECT whitener FROM steps WHERE l > $2)))
            FROM (SELECT x[:] FROM unnest($1) OFFSET 0) AS covariances$sql$, vector_schema)
        INTO whiteners USING covariances, d, least_pivot;
    END IF;
    RETURN whiteners;
END
$$;

-- Aᵀ A for a lower triangular or diagonal matrix A of d rows.
CREATE OR REPLACE FUNCTION pgfcm._gram(matrix float8[], d int) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    gram float8[] := array_fill(0::float8, ARRAY[cardinality(matrix)]);
    line float8[];
    factor float8;
    i int;
BEGIN
    IF cardinality(matrix) = d THEN
        RETURN pgfcm._precisions(matrix, d);
    END IF;
    FOR r IN 1..d LOOP
        line := matrix[r * (r - 1) / 2 + 1:r * (r + 1) / 2];
        FOR t IN 1..r LOOP
            factor := line[t];
            i := t * (t - 1) / 2;
            FOR l IN 1..t LOOP
                gram[i + l] := gram[i + l] + factor * line[l];
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN gram;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._grams(matrices pgfcm._point[], d int, vector_schema text) RETURNS pgfcm._point[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF vector_schema IS NULL OR NOT pgfcm._repays_a_query(matrices, d) THEN
        RETURN ARRAY(SELECT pgfcm._as_point(pgfcm._gram(x, d)) FROM unnest(matrices));
    END IF;
    EXECUTE format($sql$
        SELECT array_agg(pgfcm._as_point(ARRAY(
            SELECT %1$s.inner_product(line, unnest(lines[:t]))
            FROM (SELECT generate_series(1, $2) AS t, unnest(lines) AS line) AS each_line)))
        FROM (SELECT ARRAY(SELECT (array_fill(0::float8, ARRAY[l - 1])
                                   || ARRAY(SELECT x[t * (t - 1) / 2 + l] FROM (SELECT generate_series(l, $2) AS t) AS t)
                                  )::%1$s.vector
                           FROM generate_series(1, $2) AS l) AS lines
              FROM (SELECT x[:] FROM unnest($1) OFFSET 0) AS matrices OFFSET 0) AS columns$sql$, vector_schema)
    INTO matrices USING matrices, d;
    RETURN matrices;
END
$$;
