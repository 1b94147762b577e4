-- The formulas that take one row from distances to memberships. The planner inlines them into generated
-- queries, where the rule, the kernel and m are constants, so that only one branch of each CASE remains.

-- One row's squared distance q to one cluster. Generated queries unroll this loop where they can. Where they
-- call it, it runs under the caller's search_path, so it and what it calls use only exact or qualified functions.
CREATE OR REPLACE FUNCTION pgfcm._distance(x float8[], centroid float8[], whitener float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    q float8 := 0;
BEGIN
    IF x IS NULL THEN
        RETURN NULL;
    ELSIF whitener IS NOT NULL THEN
        x := pgfcm._apply(whitener, pgfcm._plus(x, -1, centroid));
        RETURN pgfcm._dot(x, x);
    ELSIF pgfcm._is_long(x) THEN
        RETURN (SELECT sum(e * e) FROM (SELECT pg_catalog.unnest(x) - pg_catalog.unnest(centroid) AS e) AS difference);
    END IF;
    FOR l IN 1..pg_catalog.cardinality(x) LOOP
        q := q + (x[l] - centroid[l]) ^ 2::float8;
    END LOOP;
    RETURN q;
END
$$;

-- The degrees of freedom of the Student kernel.
CREATE OR REPLACE FUNCTION pgfcm._degrees() RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 15;

-- What a cluster with this gain and bias charges a row at the squared distance q. The cheapest cluster is the row's.
CREATE OR REPLACE FUNCTION pgfcm._cost(kernel text, q float8, gain float8, bias float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN bias + gain * CASE kernel WHEN 'student' THEN ln(1 + q / pgfcm._degrees()) ELSE q END;

-- The exponent p of the formulas below: 1 / (m - 1), or 1 for an algorithm without m.
CREATE OR REPLACE FUNCTION pgfcm._sharpness(m float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(1 / (m - 1), 1);

-- A membership r before the division by the row's sum: 1 for the best cluster, so nothing overflows,
-- and 0 where it would underflow. best is the row's least cost.
CREATE OR REPLACE FUNCTION pgfcm._affinity(rule text, cost float8, best float8, p float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN rule = 'softmax' AND cost - best <= 200 / p
                THEN exp(CASE p WHEN 1 THEN best - cost ELSE (best - cost) * p END)
            WHEN rule = 'softmax' THEN CASE WHEN cost > best THEN 0 ELSE 1 END
            WHEN cost <= best THEN 1
            WHEN p = 1 THEN best / cost
            WHEN best < cost * exp(-200 / greatest(p, 1)) THEN 0
            ELSE (best / cost) ^ p END;

-- r^m, and 0 where that is negligible.
CREATE OR REPLACE FUNCTION pgfcm._power(r float8, m float8, negligible float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN negligible > 0 AND r < negligible ^ (1 / m) THEN 0
            WHEN m = 1 THEN r WHEN m = 2 THEN r * r ELSE r ^ m END;

-- The same for an affinity under the ratio rule, without a second power: there r^(m - 1) is best / cost.
CREATE OR REPLACE FUNCTION pgfcm._ratio_power(r float8, m float8, negligible float8, cost float8, best float8)
RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN negligible > 0 AND r < negligible ^ (1 / m) THEN 0
            WHEN m = 2 THEN r * r WHEN cost > best THEN best / cost * r ELSE 1 END;

-- A row's part of the objective, from its best cost and its top membership.
-- For the ratio rule this equals the sum of u^m D over the clusters.
CREATE OR REPLACE FUNCTION pgfcm._row_objective(rule text, best float8, top float8, p float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN rule = 'softmax' THEN best + ln(top) / p WHEN p = 1 THEN best * top ELSE best * top ^ (1 / p) END;

-- The objective in scaled units. Log-densities are in those already.
CREATE OR REPLACE FUNCTION pgfcm._reported_objective(kernel text, unit float8, objective float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE kernel WHEN 'distance' THEN pgfcm._times_square(objective, unit) ELSE objective END;
