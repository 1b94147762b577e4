-- Small linear algebra on arrays. A symmetric or triangular matrix is its lower triangle, row by row,
-- and a diagonal one is just its diagonal. Generated queries call some of these under the caller's search_path,
-- which is why those name pg_catalog.

-- The row t and column l of each entry i of such a matrix.
CREATE OR REPLACE FUNCTION pgfcm._entries(d int, is_full boolean) RETURNS TABLE (i int, t int, l int)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT CASE WHEN is_full THEN t * (t - 1) / 2 + l ELSE t END, t, l
    FROM generate_series(1, d) AS t, generate_series(CASE WHEN is_full THEN 1 ELSE t END, t) AS l;
END;

-- Where the l-th diagonal entry of a matrix with d rows is.
CREATE OR REPLACE FUNCTION pgfcm._diagonal(matrix float8[], d int, l int) RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN cardinality(matrix) > d THEN l * (l + 1) / 2 ELSE l END;

-- Whether a query gets through an array sooner than a loop. It is a third quicker, but slow to start.
CREATE OR REPLACE FUNCTION pgfcm._is_long(a float8[]) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN cardinality(a) > 100;

CREATE OR REPLACE FUNCTION pgfcm._dot(a float8[], b float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    total float8 := 0;
BEGIN
    IF pgfcm._is_long(a) THEN
        RETURN (SELECT sum(term) FROM (SELECT pg_catalog.unnest(a) * pg_catalog.unnest(b) AS term) AS terms);
    END IF;
    FOR l IN 1..pg_catalog.cardinality(a) LOOP
        total := total + a[l] * b[l];
    END LOOP;
    RETURN total;
END
$$;

-- The elements of an array of any shape, in one dimension. Assigning to a slice copies them at once.
CREATE OR REPLACE FUNCTION pgfcm._flattened(elements anyarray) RETURNS anyarray
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    flat elements%TYPE := '{0}';  -- an empty one would be filled element by element
BEGIN
    flat[1:pg_catalog.cardinality(elements)] := elements;
    RETURN flat;
END
$$;

-- a + factor * b
CREATE OR REPLACE FUNCTION pgfcm._plus(a float8[], factor float8, b float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF pgfcm._is_long(a) THEN
        RETURN ARRAY(SELECT pg_catalog.unnest(a) + factor * pg_catalog.unnest(b));
    END IF;
    FOR l IN 1..pg_catalog.cardinality(a) LOOP
        a[l] := a[l] + factor * b[l];
    END LOOP;
    RETURN a;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._times(factor float8, a float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF factor = 1 THEN
        RETURN a;
    ELSIF pgfcm._is_long(a) THEN
        RETURN ARRAY(SELECT factor * pg_catalog.unnest(a));
    END IF;
    FOR l IN 1..pg_catalog.cardinality(a) LOOP
        a[l] := factor * a[l];
    END LOOP;
    RETURN a;
END
$$;

-- Each element divided by a number, and zero where that is tiny.
CREATE OR REPLACE FUNCTION pgfcm._flushed_quotients(a float8[], divisor float8) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF pgfcm._is_long(a) THEN
        RETURN ARRAY(SELECT pgfcm._flush(quotient) FROM (SELECT unnest(a) / divisor) AS quotients (quotient));
    END IF;
    FOR l IN 1..cardinality(a) LOOP
        a[l] := pgfcm._flush(a[l] / divisor);
    END LOOP;
    RETURN a;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._in_float4(a float8[]) RETURNS real[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(SELECT pgfcm._flush(element)::real FROM (SELECT unnest(a)) AS elements (element));
END
$$;

-- An array as an element of an array.
CREATE OR REPLACE FUNCTION pgfcm._as_point(x float8[]) RETURNS pgfcm._point
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(NULL, NULL, x)::pgfcm._point;

-- The sum of each point's x times its w.
CREATE OR REPLACE FUNCTION pgfcm._weighted_sum(terms pgfcm._point[]) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    total float8[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT %s)',
                   pgfcm._sum(pgfcm._each('$1[%1$s].w * unnest($1[%1$s].x)', cardinality(terms))))
    INTO total USING terms;
    RETURN total;
END
$$;

-- NULL for a vector without a direction.
CREATE OR REPLACE FUNCTION pgfcm._normalize(a float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN pgfcm._times(1 / nullif(sqrt(pgfcm._dot(a, a)), 0), a);

-- A lower triangular or diagonal matrix times a vector.
CREATE OR REPLACE FUNCTION pgfcm._apply(matrix float8[], x float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    d CONSTANT int := pg_catalog.cardinality(x);
    is_full CONSTANT boolean := pg_catalog.cardinality(matrix) > d;
    product float8[];
    total float8;
    start int := 0;
BEGIN
    FOR t IN 1..d LOOP
        total := 0;
        FOR l IN (CASE WHEN is_full THEN 1 ELSE t END)..t LOOP
            total := total + matrix[start + l] * x[l];
        END LOOP;
        start := CASE WHEN is_full THEN start + t ELSE 0 END;
        product[t] := total;
    END LOOP;
    RETURN product;
END
$$;

-- The same with the matrix transposed.
CREATE OR REPLACE FUNCTION pgfcm._apply_transposed(matrix float8[], x float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    is_full CONSTANT boolean := cardinality(matrix) > cardinality(x);
    d CONSTANT int := cardinality(x);
    product float8[];
    total float8;
BEGIN
    FOR l IN 1..d LOOP
        total := CASE WHEN is_full THEN 0 ELSE matrix[l] * x[l] END;
        FOR t IN l..(CASE WHEN is_full THEN d ELSE 0 END) LOOP
            total := total + matrix[t * (t - 1) / 2 + l] * x[t];
        END LOOP;
        product[l] := total;
    END LOOP;
    RETURN product;
END
$$;

-- xᵀ S x for a symmetric or diagonal matrix S.
CREATE OR REPLACE FUNCTION pgfcm._quadratic_form(matrix float8[], x float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    lower CONSTANT float8[] := pgfcm._apply(matrix, x);
    total float8 := 0;
BEGIN
    FOR l IN 1..cardinality(x) LOOP
        total := total + x[l] * (2 * lower[l] - matrix[pgfcm._diagonal(matrix, cardinality(x), l)] * x[l]);
    END LOOP;
    RETURN abs(total);
END
$$;
