-- An ellipsoidal clustering as a mixture of Gaussians or, with the Student kernel, of Student distributions.

-- ln Γ(n / 2)
CREATE OR REPLACE FUNCTION pgfcm._log_gamma_of_half(n int) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(sum(ln(i / 2::float8)), 0) FROM generate_series(n - 2, 1, -2) AS i) + n % 2 * ln(pi()) / 2;

-- The gain and the bias that make cluster j's cost the negative logarithm of its share times its density, in scaled
-- units.
CREATE OR REPLACE FUNCTION pgfcm._density_cost(clustering pgfcm._clustering, j int, OUT gain float8, OUT bias float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := pgfcm._d(clustering);
    degrees CONSTANT int := pgfcm._degrees();
    share CONSTANT float8 := clustering.moments[j].weight / pgfcm._weight_of(clustering.moments);
BEGIN
    gain := CASE clustering.kernel WHEN 'student' THEN (degrees + d) / 2.0 ELSE 0.5 END;
    bias := d * ln(clustering.unit) + pgfcm._log_det(clustering.clusters[j].whitener, d) / 2
            - ln(greatest(share, 1e-300))
            + CASE clustering.kernel
                  WHEN 'student' THEN d * ln(degrees * pi()) / 2
                                      + pgfcm._log_gamma_of_half(degrees) - pgfcm._log_gamma_of_half(degrees + d)
                  ELSE d * ln(2 * pi()) / 2 END;
END
$$;

-- The Bayesian information criterion of n rows.
CREATE OR REPLACE FUNCTION pgfcm._bic(clustering pgfcm._clustering, log_likelihood float8, n float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (pgfcm._k(clustering) * (pgfcm._d(clustering) + pgfcm._covariance_entries(clustering) + 1) - 1) * ln(n)
       - 2 * log_likelihood;
