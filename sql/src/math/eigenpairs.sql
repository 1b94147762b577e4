-- The eigenvalues of a small symmetric matrix with their eigenvectors, by Jacobi's rotations.
CREATE OR REPLACE FUNCTION pgfcm._eigenpairs(a float8[]) RETURNS TABLE (value float8, vector float8[])
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    n CONSTANT int := array_length(a, 1);
    negligible CONSTANT float8 := 1e-14 * (SELECT max(abs(entry)) FROM unnest(a) AS entry);
    v float8[] := ARRAY(SELECT ARRAY(SELECT (p = q)::int::float8 FROM generate_series(1, n) AS q)
                        FROM generate_series(1, n) AS p);
    turned boolean;
    angle float8;
    c float8;
    s float8;
    old float8;
BEGIN
    FOR sweep IN 1..30 LOOP
        turned := false;
        FOR p IN 1..n - 1 LOOP
            FOR q IN p + 1..n LOOP
                CONTINUE WHEN abs(a[p][q]) <= negligible;
                turned := true;
                angle := CASE WHEN a[p][p] = a[q][q] THEN pi() / 4
                              ELSE atan(2 * a[p][q] / (a[p][p] - a[q][q])) / 2 END;
                c := cos(angle);
                s := sin(angle);
                FOR i IN 1..n LOOP
                    old := pgfcm._flush(a[p][i]);
                    a[p][i] := c * old + s * pgfcm._flush(a[q][i]);
                    a[q][i] := c * pgfcm._flush(a[q][i]) - s * old;
                    old := pgfcm._flush(v[p][i]);
                    v[p][i] := c * old + s * pgfcm._flush(v[q][i]);
                    v[q][i] := c * pgfcm._flush(v[q][i]) - s * old;
                END LOOP;
                FOR i IN 1..n LOOP
                    old := a[i][p];
                    a[i][p] := c * old + s * a[i][q];
                    a[i][q] := c * a[i][q] - s * old;
                END LOOP;
            END LOOP;
        END LOOP;
        EXIT WHEN NOT turned;
    END LOOP;
    RETURN QUERY SELECT a[p][p], ARRAY(SELECT unnest(v[p:p])) FROM generate_series(1, n) AS p;
END
$$;
