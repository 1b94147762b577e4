-- The log-likelihood of an ellipsoidal model as a mixture of Gaussians or, with the Student kernel, of Student
-- distributions, in scaled units.

-- ln Γ(n / 2)
CREATE OR REPLACE FUNCTION pgfcm._log_gamma_of_half(n int) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(sum(ln(i / 2::float8)), 0) FROM generate_series(n - 2, 1, -2) AS i) + n % 2 * ln(pi()) / 2;

-- On top of the membership layers, those that lead to a row's log_likelihood.
CREATE OR REPLACE FUNCTION pgfcm._likelihood_layer(rows pgfcm._rows, model pgfcm._model) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(model.features);
    degrees CONSTANT int := pgfcm._degrees();
    total CONSTANT float8 := (SELECT sum(weight) FROM unnest(model.moments));
    gain CONSTANT float8 := CASE model.kernel WHEN 'student' THEN (degrees + d) / 2.0 ELSE 0.5 END;
    normalizer CONSTANT float8 := d * ln(model.unit) + CASE model.kernel
        WHEN 'student' THEN d * ln(degrees * pi()) / 2
                            + pgfcm._log_gamma_of_half(degrees) - pgfcm._log_gamma_of_half(degrees + d)
        ELSE d * ln(2 * pi()) / 2 END;
    surprises CONSTANT text[] := pgfcm._each('surprise%s', model.k);
    costs text[];
BEGIN
    FOR j IN 1..model.k LOOP
        costs[j] := format('pgfcm._cost(%L::text, qs[%s], %s, %s) AS surprise%2$s',
                           model.kernel, j, pgfcm._literal(gain),
                           pgfcm._literal(normalizer + pgfcm._log_det(model.clusters[j].whitener, d) / 2
                                          - ln(greatest(model.moments[j].weight / total, 1e-300))));
    END LOOP;
    rows := pgfcm._layer(rows, costs);
    rows := pgfcm._layer(rows, ARRAY[format('least(%s) AS least_surprise', pgfcm._list(surprises))], surprises);
    RETURN pgfcm._layer(rows, ARRAY[format('ln%s - least_surprise AS log_likelihood', pgfcm._sum(
        pgfcm._each('pgfcm._affinity(''softmax''::text, %s, least_surprise, ''1''::float8)', surprises)))]);
END
$$;

-- The Bayesian information criterion of n rows.
CREATE OR REPLACE FUNCTION pgfcm._bic(model pgfcm._model, log_likelihood float8, n float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN ((model).k * (cardinality((model).features) + cardinality(((model).clusters[1]).whitener) + 1) - 1) * ln(n)
       - 2 * log_likelihood;
