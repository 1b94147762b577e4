-- A covariance's whitener, and what follows from it. Matrices are stored as in vectors.sql.

-- The inverse A of a covariance's Cholesky factor, so that |A e|² is the Mahalanobis distance.
-- A true covariance with floors on its diagonal has no smaller pivots. An extrapolated one may: a feature
-- whose correlations are impossible then counts as independent.
CREATE OR REPLACE FUNCTION pgfcm._whitener(covariance float8[], floors float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    d CONSTANT int := cardinality(floors);
    whitener float8[] := '{}';
    factor float8[];  -- row t of the Cholesky factor, left of the diagonal
    start int;
    pivot float8;
    inverse float8;
BEGIN
    FOR t IN 1..d LOOP
        IF cardinality(covariance) = d OR t = 1 THEN
            whitener[t] := 1 / sqrt(greatest(covariance[t], floors[t]));
            CONTINUE;
        END IF;
        start := t * (t - 1) / 2;
        factor := pgfcm._apply(whitener, covariance[start + 1:start + t - 1]);
        FOR l IN 1..t - 1 LOOP
            factor[l] := pgfcm._flush(factor[l]);
        END LOOP;
        pivot := covariance[start + t] - pgfcm._dot(factor, factor);
        IF pivot < floors[t] / 2 THEN
            pivot := greatest(covariance[start + t], floors[t]);
            factor := pgfcm._times(0, factor);
        END IF;
        inverse := 1 / sqrt(pivot);
        factor := pgfcm._apply_transposed(whitener, factor);
        FOR l IN 1..t - 1 LOOP
            whitener[start + l] := pgfcm._flush(-inverse * factor[l]);
        END LOOP;
        whitener[start + t] := inverse;
    END LOOP;
    RETURN whitener;
END
$$;

-- The diagonal of the inverse of the covariance that a whitener comes from.
CREATE OR REPLACE FUNCTION pgfcm._precisions(whitener float8[], d int) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    is_full CONSTANT boolean := cardinality(whitener) > d;
    precisions float8[] := array_fill(0::float8, ARRAY[d]);
    i int := 0;
BEGIN
    FOR t IN 1..d LOOP
        FOR l IN (CASE WHEN is_full THEN 1 ELSE t END)..t LOOP
            i := i + 1;
            precisions[l] := precisions[l] + whitener[i] * whitener[i];
        END LOOP;
    END LOOP;
    RETURN precisions;
END
$$;

-- The logarithm of the determinant of the covariance that a whitener comes from.
CREATE OR REPLACE FUNCTION pgfcm._log_det(whitener float8[], d int) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    total float8 := 0;
BEGIN
    FOR l IN 1..d LOOP
        total := total - 2 * ln(whitener[pgfcm._diagonal(whitener, d, l)]);
    END LOOP;
    RETURN total;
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
