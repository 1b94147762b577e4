-- The online paper's procedure (34): Gath and Geva's clusters, warmed up on a sample and then learnt in one
-- shuffled pass, with a centroid step of its own.

CREATE OR REPLACE FUNCTION pgfcm._algorithm_online_fuzzy(d int) RETURNS pgfcm._algorithm
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true AS ellipsoidal, 'softmax' AS rule, 'gaussian' AS kernel, 2::float8 AS default_m,
           NULL::float8 AS robust_q, 'membership' AS stop, true AS streaming;
END;

CREATE OR REPLACE FUNCTION pgfcm._update_online_fuzzy(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._update_gath_geva(clustering, moments);
END
$$;

-- The paper's centroid step is (b / N') Σ⁻¹ e, where b is the batch's weight, N' the cluster's with it, and e the way
-- from the centroid to the batch's mean. That depends on the units and can diverge, so it is taken on z-scores,
-- and stops where it is nearest the batch's mean in the cluster's metric.
-- With V the features' variances, its direction in engine units is V Σ⁻¹ e.
CREATE OR REPLACE FUNCTION pgfcm._steer_online_fuzzy(
    clustering pgfcm._clustering, seen pgfcm._moments[], merged pgfcm._moments[])
RETURNS pgfcm._moments[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    variances CONSTANT float8[] := ARRAY(SELECT coalesce(nullif(v, 0), 1) FROM unnest(clustering.variances) AS v);
    before pgfcm._cluster;
    e float8[];
    direction float8[];
    mean float8[];
    slope float8;
    white float8[];
    rate float8;
BEGIN
    FOR j IN 1..cardinality(merged) LOOP
        CONTINUE WHEN seen[j].weight <= 1e-36 * merged[j].weight;
        before := clustering.clusters[j];
        e := pgfcm._plus(seen[j].mean, -1, before.centroid);
        direction := pgfcm._apply_transposed(before.whitener, pgfcm._apply(before.whitener, e));
        slope := 0;
        FOR l IN 1..cardinality(e) LOOP
            direction[l] := pgfcm._flush(variances[l] * direction[l]);
            slope := slope + direction[l] * direction[l] / variances[l];
        END LOOP;
        white := pgfcm._apply(before.whitener, direction);
        rate := least(seen[j].weight / merged[j].weight, slope / nullif(pgfcm._dot(white, white), 0));
        FOR l IN 1..cardinality(e) LOOP
            mean[l] := pgfcm._flush(before.centroid[l] + rate * direction[l]);
        END LOOP;
        merged[j].mean := mean;
    END LOOP;
    RETURN merged;
END
$$;
