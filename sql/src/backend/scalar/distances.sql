-- Squared distances by float8 operators.

-- A symmetric matrix's lower triangle with the entries off the diagonal doubled.
CREATE OR REPLACE FUNCTION pgfcm._horner_coefficients(quadric float8[], size int) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    quadric := pgfcm._times(2, quadric);
    FOR t IN 1..size LOOP
        quadric[t * (t + 1) / 2] := quadric[t * (t + 1) / 2] / 2;
    END LOOP;
    RETURN quadric;
END
$$;

-- Each row of a lower triangular or diagonal matrix times x.
CREATE OR REPLACE FUNCTION pgfcm._row_products(matrix text[], x text[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_full CONSTANT boolean := cardinality(matrix) > cardinality(x);
    products text[];
    sums text[];
    i int := 0;
BEGIN
    FOR t IN 1..cardinality(x) LOOP
        products := '{}';
        FOR l IN (CASE WHEN is_full THEN 1 ELSE t END)..t LOOP
            i := i + 1;
            products := products || concat_ws(' * ', x[l], matrix[i]);
        END LOOP;
        sums[t] := pgfcm._sum(products);
    END LOOP;
    RETURN sums;
END
$$;

-- Adds xx, which is |x|², to the inputs.
CREATE OR REPLACE FUNCTION pgfcm._with_squared_length(rows pgfcm._rows) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    rows := pgfcm._layer(rows, ARRAY[pgfcm._sum(pgfcm._each('%1$s * %1$s', rows.x)) || ' AS xx'], rows.inputs);
    rows.inputs := rows.inputs || 'xx'::text;
    RETURN rows;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._looped_distance_sql(x text, plan pgfcm._plan, cluster pgfcm._cluster, j int)
RETURNS text
LANGUAGE sql STABLE
RETURN format('pgfcm._distance(%s, %s, %s)', x,
              pgfcm._array_sql(plan, format('clusters[%s].centroid', j), (cluster).centroid),
              pgfcm._array_sql(plan, format('clusters[%s].whitener', j), (cluster).whitener));

-- The squared distance to cluster j, in expanded form if it is given its coefficients.
--
--   round:      ((x1 - c1) * (x1 - c1) + (x2 - c2) * (x2 - c2))
--   expanded:   (xx + |c|² + x1 * -2c1 + x2 * -2c2)
--   ellipsoid:  (((x1 * a11) - b1) ^ 2 + ((x1 * a21 + x2 * a22) - b2) ^ 2)
--   expanded:   abs(x1 * (x1 * p11) + x2 * (x1 * 2p21 + x2 * p22) + (x1 * 2p31 + x2 * 2p32 + p33))
CREATE OR REPLACE FUNCTION pgfcm._scalar_distance_sql(
    rows pgfcm._rows, plan pgfcm._plan, cluster pgfcm._cluster, j int, expansion float8[])
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    x CONSTANT text[] := rows.x;
    d CONSTANT int := cardinality(x);
    path CONSTANT text := format('clusters[%s].', j);
    -- A product runs twice as fast as a power, and takes twice as long to plan.
    square CONSTANT text := CASE
        WHEN d > (CASE WHEN plan.is_prepared THEN 16 ELSE 200 END) OR cluster.whitener IS NOT NULL
            THEN '(%s - %s) ^ ''2'''
        ELSE '(%1$s - %2$s) * (%1$s - %2$s)' END;
    terms text[] := pgfcm._numbers_sql(plan, format('expansions[%s].x', j), coalesce(expansion, '{}'));
    centers text[];
BEGIN
    IF plan.distances = 'looped' THEN
        RETURN pgfcm._looped_distance_sql(rows.x_array, plan, cluster, j);
    ELSIF expansion IS NOT NULL THEN
        IF cluster.whitener IS NOT NULL THEN
            terms := pgfcm._row_products(terms, array_append(x, NULL));
        END IF;
        FOR l IN 1..d LOOP
            terms[l] := x[l] || ' * ' || terms[l];
        END LOOP;
        RETURN CASE WHEN cluster.whitener IS NULL THEN pgfcm._sum(terms || 'xx'::text)
                    ELSE 'abs' || pgfcm._sum(terms) END;
    ELSIF cluster.whitener IS NULL THEN
        terms := x;
        centers := pgfcm._numbers_sql(plan, path || 'centroid', cluster.centroid);
    ELSE
        terms := pgfcm._row_products(pgfcm._numbers_sql(plan, path || 'whitener', cluster.whitener), x);
        centers := pgfcm._numbers_sql(plan, path || 'shift', cluster.shift);
    END IF;
    FOR l IN 1..d LOOP
        terms[l] := format(square, terms[l], centers[l]);
    END LOOP;
    RETURN pgfcm._sum(terms);
END
$$;
