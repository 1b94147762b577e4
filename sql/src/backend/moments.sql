-- From a pass's sums to moments, and the arithmetic of moments.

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

-- A cluster without weight keeps its centroid. Every weight is multiplied by scale.
CREATE OR REPLACE FUNCTION pgfcm._to_pass(
    sums pgfcm._sums[], clusters pgfcm._cluster[], pivots pgfcm._cluster[], scale float8 = 1)
RETURNS pgfcm._pass
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    pass pgfcm._pass;
    moments pgfcm._moments[];
    sizes float8[] := array_fill(0::float8, ARRAY[cardinality(clusters)]);
    s pgfcm._sums;
    e float8[];
BEGIN
    pass.rows := 0;
    pass.objective := 0;
    pass.far := 0;
    FOREACH s IN ARRAY coalesce(sums, '{}') LOOP
        sizes[s.j] := coalesce(s.size, 0) * scale;
        pass.rows := pass.rows + coalesce(s.rows, 0);
        pass.objective := pass.objective + coalesce(s.objective, 0) * scale;
        pass.far := pass.far + coalesce(s.far, 0);
        pass.sensitivity := greatest(pass.sensitivity, s.sensitivity);
        pass.closest := least(pass.closest, s.closest);
        CONTINUE WHEN (s.weight > 1e-150) IS NOT TRUE;
        e := s.linear;
        FOR l IN 1..cardinality(e) LOOP
            e[l] := pgfcm._flush(e[l] / s.weight);
        END LOOP;
        moments[s.j] := ROW(s.weight, coalesce(pgfcm._plus(pivots[s.j].centroid, 1, e), e),
                            pgfcm._plus_outer(s.quadratic, -s.weight, e))::pgfcm._moments;
    END LOOP;
    FOR j IN 1..cardinality(clusters) LOOP
        IF moments[j].weight IS NULL THEN
            moments[j] := ROW(0, clusters[j].centroid, pgfcm._times(0, sums[1].quadratic))::pgfcm._moments;
        END IF;
    END LOOP;
    pass.moments := pgfcm._reweigh(moments, scale);
    pass.sizes := sizes;
    RETURN pass;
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
    RETURN ROW(total, mean,
               pgfcm._plus_outer(pgfcm._plus(a.scatter, factor, b.scatter), a.weight * rate, e))::pgfcm._moments;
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

-- The sum of N |mean - centroid|²: what moving the centroids to the means would save.
CREATE OR REPLACE FUNCTION pgfcm._pull(moments pgfcm._moments[], clusters pgfcm._cluster[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    total float8 := 0;
BEGIN
    FOR j IN 1..cardinality(moments) LOOP
        total := total + moments[j].weight * pgfcm._distance(moments[j].mean, clusters[j].centroid, NULL);
    END LOOP;
    RETURN total;
END
$$;
