-- Principal components of a sample, without forming its covariance: wide data has too many entries.

-- What is left of a vector at right angles to the unit vectors in basis. One sweep leaves too much rounding error.
CREATE OR REPLACE FUNCTION pgfcm._orthogonal(vector float8[], basis pgfcm._point[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    b pgfcm._point;
BEGIN
    FOREACH b IN ARRAY basis || basis LOOP
        vector := pgfcm._plus(vector, -pgfcm._flush(pgfcm._dot(vector, b.x)), b.x);
    END LOOP;
    RETURN ARRAY(SELECT pgfcm._flush(entry) FROM unnest(vector) AS entry);
END
$$;

-- The leading axes of counted data, by Lanczos's method, with the mean that they pass through, in engine units.
-- It is exact up to 30 features.
CREATE OR REPLACE FUNCTION pgfcm._principal_axes(
    clustering pgfcm._clustering, data pgfcm._data, dimensions int, max_rows int)
RETURNS TABLE (component int, explained float8, loadings float8[], mean float8[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := pgfcm._d(clustering);
    one_cluster pgfcm._clustering;  -- its moments are those of all rows
    extras pgfcm._extras;
    moments pgfcm._moments;
    total float8;
    basis pgfcm._point[] := '{}';     -- unit vectors at right angles
    products pgfcm._point[] := '{}';  -- the covariance times each
    direction float8[];
    pair record;
BEGIN
    PERFORM pgfcm._require_max_rows(max_rows);
    PERFORM pgfcm._require(dimensions BETWEEN 1 AND 32,
                           format('dimensions must be between 1 and 32, not %s', coalesce(dimensions::text, 'NULL')),
                           'A plot takes 2.');
    data := pgfcm._sampled(pgfcm._with_tolerance(data, 0), least(max_rows, 500000 / d));
    PERFORM pgfcm._require_rows(data, pgfcm._size(data));
    data := pgfcm._standing_alone(data, total => 1);
    extras.scatter := 'diagonal';
    one_cluster := pgfcm._kmeans_at(clustering, pgfcm._at_points(data.points, '{1}'));
    moments := (pgfcm._sums(data, one_cluster, extras)).moments[1];
    PERFORM pgfcm._release_prepared();
    total := pgfcm._total_variance(moments);

    FOR step IN 1..least(d, CASE WHEN d <= 30 THEN d ELSE 14 + 3 * dimensions END) LOOP
        -- Starts afresh at first, and when the directions so far lead to no new one.
        IF (sqrt(pgfcm._dot(coalesce(direction, '{}'), direction)) > 1e-10 * total) IS NOT TRUE THEN
            direction := pgfcm._orthogonal(
                ARRAY(SELECT pgfcm._random(0, step, l) - 0.5 FROM generate_series(1, d) AS l), basis);
        END IF;
        basis[step] := ROW(step, 1, pgfcm._normalize(direction))::pgfcm._point;
        products[step] := ROW(step, 1, pgfcm._scatter_times(data, moments.mean, basis[step].x))::pgfcm._point;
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
