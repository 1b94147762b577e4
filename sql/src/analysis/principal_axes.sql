-- Principal components of a sample, without forming its covariance: wide data has too many entries.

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

-- What is left of a vector at right angles to the unit vectors in basis. One sweep leaves too much rounding error.
CREATE OR REPLACE FUNCTION pgfcm._orthogonal(vector float8[], basis pgfcm._row[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    b pgfcm._row;
BEGIN
    FOREACH b IN ARRAY basis || basis LOOP
        vector := pgfcm._plus(vector, -pgfcm._flush(pgfcm._dot(vector, b.x)), b.x);
    END LOOP;
    RETURN ARRAY(SELECT pgfcm._flush(entry) FROM unnest(vector) AS entry);
END
$$;

-- The sample's covariance times a direction. The model has one cluster, at the sample's mean.
CREATE OR REPLACE FUNCTION pgfcm._covariance_times(model pgfcm._model, data pgfcm._data, direction float8[])
RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows := pgfcm._sample_rows(model);
    terms text[] := rows.x;
BEGIN
    FOR l IN 1..cardinality(terms) LOOP
        terms[l] := format('%s * %s', terms[l], pgfcm._literal(direction[l]));
    END LOOP;
    rows.keep := pgfcm._x_columns(rows);
    rows := pgfcm._layer(rows, ARRAY[format('w * (%s - %s) AS g', pgfcm._sum(terms),
                                            pgfcm._literal(pgfcm._dot(model.clusters[1].centroid, direction)))]);
    rows.keep := rows.keep || 'g'::text;
    RETURN pgfcm._times(1 / model.weight, pgfcm._ask(NULL::float8[], data, 0, format(
        'SELECT linear FROM (%s) AS sums (j, weight, linear)',
        pgfcm._sums_by_cluster(rows, '1', 'g', pgfcm._no_tallies(rows, model), NULL, NULL, false))));
END
$$;

-- The leading axes of counted data, by Lanczos's method, with the mean that they pass through, in engine units.
-- It is exact up to 30 features.
CREATE OR REPLACE FUNCTION pgfcm._principal_axes(model pgfcm._model, data pgfcm._data, dimensions int, max_rows int)
RETURNS TABLE (component int, explained float8, loadings float8[], mean float8[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(model.features);
    moments pgfcm._moments;
    total float8;
    basis pgfcm._row[] := '{}';     -- unit vectors at right angles
    products pgfcm._row[] := '{}';  -- the covariance times each
    direction float8[];
    pair record;
BEGIN
    PERFORM pgfcm._require_max_rows(max_rows);
    PERFORM pgfcm._require(dimensions BETWEEN 1 AND 32,
                           format('dimensions must be between 1 and 32, not %s', coalesce(dimensions::text, 'NULL')),
                           'A plot takes 2.');
    model := pgfcm._with_algorithm(model, 'kmeans');
    model.k := 1;
    data := pgfcm._sampled(model, data, least(max_rows, 500000 / d));
    data.vector_schema := NULL;
    PERFORM pgfcm._require_rows(data, cardinality(data.sample));
    model.clusters := ARRAY[pgfcm._round(data.sample[1].x)];
    moments := (pgfcm._run_pass(model, data, 0, true)).moments[1];
    model.clusters := ARRAY[pgfcm._round(moments.mean)];
    model.weight := moments.weight;
    total := (SELECT sum(variance) FROM unnest(pgfcm._variances(moments)) AS variance);

    FOR step IN 1..least(d, CASE WHEN d <= 30 THEN d ELSE 14 + 3 * dimensions END) LOOP
        -- Starts afresh at first, and when the directions so far lead to no new one.
        IF (sqrt(pgfcm._dot(coalesce(direction, '{}'), direction)) > 1e-10 * total) IS NOT TRUE THEN
            direction := pgfcm._orthogonal(
                ARRAY(SELECT pgfcm._random(0, step, l) - 0.5 FROM generate_series(1, d) AS l), basis);
        END IF;
        basis[step] := ROW(step, 1, pgfcm._normalize(direction))::pgfcm._row;
        products[step] := ROW(step, 1, pgfcm._covariance_times(model, data, basis[step].x))::pgfcm._row;
        direction := pgfcm._orthogonal(products[step].x, basis);
    END LOOP;

    component := 0;
    mean := moments.mean;
    FOR pair IN
        SELECT * FROM pgfcm._eigenpairs(ARRAY(
            SELECT ARRAY(SELECT pgfcm._flush(pgfcm._dot(basis[greatest(p, q)].x, products[least(p, q)].x)
                                             / greatest(total, 1e-100))
                         FROM generate_subscripts(basis, 1) AS q)
            FROM generate_subscripts(basis, 1) AS p))
        ORDER BY value DESC LIMIT dimensions
    LOOP
        component := component + 1;
        explained := least(greatest(pair.value, 0), 1);
        loadings := array_fill(0::float8, ARRAY[d]);
        FOR step IN 1..cardinality(basis) LOOP
            loadings := pgfcm._plus(loadings, pgfcm._flush(pair.vector[step]), basis[step].x);
        END LOOP;
        -- An axis has no sign of its own: its largest loading is made positive.
        loadings := pgfcm._times(
            (SELECT sign(entry) FROM unnest(loadings) WITH ORDINALITY AS loading (entry, l)
             ORDER BY abs(entry)::real DESC, l LIMIT 1), loadings);
        RETURN NEXT;
    END LOOP;
END
$$;
