-- The arithmetic of moments: a weight, a mean, and the scatter about that mean.

-- scatter + factor * e eᵀ, on the entries that the scatter has.
CREATE OR REPLACE FUNCTION pgfcm._plus_outer(scatter float8[], factor float8, e float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    is_full CONSTANT boolean := cardinality(scatter) > cardinality(e);
    i int := 0;
BEGIN
    IF NOT is_full THEN
        FOR l IN 1..cardinality(e) LOOP
            scatter[l] := greatest(scatter[l] + factor * e[l] * e[l], 0);
        END LOOP;
        RETURN scatter;
    END IF;
    FOR t IN 1..cardinality(e) LOOP
        FOR l IN 1..t LOOP
            i := i + 1;
            scatter[i] := scatter[i] + factor * e[t] * e[l];
        END LOOP;
        scatter[i] := greatest(scatter[i], 0);
    END LOOP;
    RETURN scatter;
END
$$;

-- The moments of a's rows together with b's, whose weights count factor times. A negative factor takes rows
-- away. It is the online paper's recurrence:  N' = N + b,  c' = c + (b / N') e,  Q' = Q + B + (N b / N') e eᵀ.
CREATE OR REPLACE FUNCTION pgfcm._merge(a pgfcm._moments, factor float8, b pgfcm._moments) RETURNS pgfcm._moments
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    added CONSTANT float8 := factor * b.weight;
    total CONSTANT float8 := a.weight + added;
    mean float8[] := a.mean;
    e float8[] := b.mean;
    rate float8;
BEGIN
    IF added = 0 OR total <= 0 THEN
        RETURN a;
    END IF;
    rate := added / total;
    FOR l IN 1..cardinality(e) LOOP
        e[l] := e[l] - mean[l];
        mean[l] := pgfcm._flush(mean[l] + rate * e[l]);
    END LOOP;
    RETURN ROW(
        total, mean, pgfcm._plus_outer(pgfcm._plus(a.scatter, factor, b.scatter), a.weight * rate, e)
    )::pgfcm._moments;
END
$$;

-- The moments of the same rows, with every weight multiplied by factor.
CREATE OR REPLACE FUNCTION pgfcm._reweigh(moments pgfcm._moments[], factor float8) RETURNS pgfcm._moments[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    FOR j IN 1..cardinality(moments) LOOP
        EXIT WHEN factor = 1;
        moments[j] := ROW(factor * moments[j].weight, moments[j].mean,
                          pgfcm._times(factor, moments[j].scatter))::pgfcm._moments;
    END LOOP;
    RETURN moments;
END
$$;

-- A cluster's moments with their weight multiplied by a factor of at most 1. The weight stops falling long before
-- it could underflow, and the covariance stays as it is.
CREATE OR REPLACE FUNCTION pgfcm._fade(moments pgfcm._moments, factor float8) RETURNS pgfcm._moments
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    scatter float8[] := moments.scatter;
    tiny float8;
BEGIN
    IF moments.weight <= 1e-60 THEN
        RETURN moments;
    END IF;
    factor := greatest(factor, 1e-60 / moments.weight);
    tiny := 1e-72 * moments.weight;
    FOR i IN 1..cardinality(scatter) LOOP
        scatter[i] := CASE WHEN abs(scatter[i]) < tiny THEN 0 ELSE factor * scatter[i] END;
    END LOOP;
    RETURN ROW(factor * moments.weight, moments.mean, scatter)::pgfcm._moments;
END
$$;

-- The moments of all clusters together.
CREATE OR REPLACE FUNCTION pgfcm._overall(moments pgfcm._moments[]) RETURNS pgfcm._moments
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    overall pgfcm._moments := moments[1];
BEGIN
    FOR j IN 2..cardinality(moments) LOOP
        overall := pgfcm._merge(overall, 1, moments[j]);
    END LOOP;
    RETURN overall;
END
$$;

-- Each feature's variance.
CREATE OR REPLACE FUNCTION pgfcm._variances(moments pgfcm._moments) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d CONSTANT int := cardinality(moments.mean);
    scatter CONSTANT float8[] := moments.scatter;
    variances float8[];
BEGIN
    FOR l IN 1..d LOOP
        -- An extrapolated scatter may be slightly negative.
        variances[l] := greatest(scatter[pgfcm._diagonal(scatter, d, l)] / nullif(moments.weight, 0), 0);
    END LOOP;
    RETURN variances;
END
$$;

-- The mean squared distance from the mean.
CREATE OR REPLACE FUNCTION pgfcm._total_variance(moments pgfcm._moments) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    variance float8;
    total float8 := 0;
BEGIN
    FOREACH variance IN ARRAY pgfcm._variances(moments) LOOP
        total := total + variance;
    END LOOP;
    RETURN total;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._weight_of(moments pgfcm._moments[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT sum(weight) FROM unnest(moments));
END
$$;

-- The mean squared distance from a row to its own cluster's mean.
CREATE OR REPLACE FUNCTION pgfcm._spread_of(moments pgfcm._moments[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT sum(m.weight * pgfcm._total_variance(m)) / nullif(sum(m.weight), 0) FROM unnest(moments) AS m);
END
$$;
