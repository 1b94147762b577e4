-- Every choice of how a query does its arithmetic is made here. All choices give the same answers, to the data's
-- tolerance. Tests and benchmarks force one, where it is possible, with the name of a field of pgfcm._plan:
--
--   SET pgfcm.plan = '{"backend": "scalar", "search": "all"}'

-- How many times the terms of an expanded square exceed the distance of a typical row, at worst. That many times its
-- rounding error is lost. Infinite if it is unknown, or if magnitudes are extreme.
CREATE OR REPLACE FUNCTION pgfcm._cancellation(clustering pgfcm._clustering) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    d CONSTANT int := pgfcm._d(clustering);
    is_full CONSTANT boolean := clustering.covariance = 'full';
    c pgfcm._cluster;
    whitener float8[];
    squares float8[];  -- of a typical row's features
    worst float8 := 0;
    total float8;
    i int;
BEGIN
    IF pgfcm._is_round(clustering) AND (clustering.spread BETWEEN 1e-12 AND 1e18) IS NOT TRUE THEN
        RETURN 'Infinity';
    END IF;
    FOREACH c IN ARRAY clustering.clusters LOOP
        IF NOT pgfcm._is_within(c.centroid, 1e9) THEN
            RETURN 'Infinity';
        ELSIF c.whitener IS NULL THEN
            total := pgfcm._dot(c.centroid, c.centroid) / clustering.spread;
        ELSE
            whitener := c.whitener;
            total := 0;
            i := 0;
            FOR t IN 1..d LOOP
                squares[t] := c.centroid[t] ^ 2 + c.covariance[pgfcm._diagonal(whitener, d, t)] + 1e-6;
                FOR l IN (CASE WHEN is_full THEN 1 ELSE t END)..t LOOP
                    i := i + 1;
                    total := total + whitener[i] * whitener[i] * squares[l];
                END LOOP;
            END LOOP;
        END IF;
        worst := greatest(worst, total);
    END LOOP;
    RETURN worst;
END
$$;

-- The cheapest way to add up each cluster's rows, among those that are possible. Costs are measured nanoseconds a row.
CREATE OR REPLACE FUNCTION pgfcm._cheapest_sums(
    clustering pgfcm._clustering, scatter text, has_columns boolean, has_vectors boolean, has_blocks boolean,
    forced text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(clustering);
    d CONSTANT int := pgfcm._d(clustering);
    is_soft CONSTANT boolean := clustering.rule <> 'nearest';
    numbers CONSTANT int := 1 + d + CASE scatter WHEN 'full' THEN d * (d + 1) / 2 WHEN 'diagonal' THEN d ELSE 0 END;
    -- Grouping adds a row only to the clusters in which it has some weight. Under a large m, that is all of them.
    pairs CONSTANT float8 := CASE WHEN NOT is_soft THEN 1
                                  WHEN clustering.rule = 'ratio' AND clustering.m >= 1.4 THEN k
                                  ELSE 1 + (1 - coalesce(clustering.crisp_share, 0)) * k / 2 END;
    unnesting CONSTANT float8 := CASE WHEN is_soft THEN 60 * k + 100 * pairs ELSE 0 END;
BEGIN
    RETURN (SELECT sums FROM (VALUES
        ('grouped', true, unnesting + pairs * 18 * numbers),
        ('side_by_side', is_soft AND has_columns AND k * (numbers + 2) <= 1500, k * 18 * numbers),
        ('grouped_vectors', has_vectors AND scatter IS DISTINCT FROM 'full',
         unnesting + pairs * (60 + numbers * CASE WHEN is_soft THEN 12 ELSE 6 END)),
        ('product', has_vectors AND has_blocks AND d <= 1600,
         35 * d + k * (35 + CASE WHEN scatter IS NULL THEN 0 ELSE 3 * d END + 0.15 * numbers))
    ) AS ways (sums, is_possible, cost) WHERE is_possible ORDER BY sums = forced DESC NULLS LAST, cost LIMIT 1);
END
$$;

-- wants is sums, best (a row's cluster and its cost) or all (every distance). usage is once, repeated (on the same
-- points, or on batches), view (stored, so it must not need pgvector unless its source does) or shards.
CREATE OR REPLACE FUNCTION pgfcm._plan(
    data pgfcm._data, clustering pgfcm._clustering, wants text, usage text, scatter text = NULL)
RETURNS pgfcm._plan
LANGUAGE plpgsql STABLE AS $$
DECLARE
    plan pgfcm._plan;
    forced CONSTANT pgfcm._plan := jsonb_populate_record(plan, nullif(current_setting('pgfcm.plan', true), '')::jsonb);
    k CONSTANT int := pgfcm._k(clustering);
    d CONSTANT int := pgfcm._d(clustering);
    terms CONSTANT int := k * coalesce(pgfcm._covariance_entries(clustering), d);
    size CONSTANT float8 := pgfcm._size(data);
    in_memory CONSTANT boolean := pgfcm._is_in_memory(data);
    is_round CONSTANT boolean := pgfcm._is_round(clustering);
    -- Prices draw borders very near to rows, so they need every digit.
    is_priced CONSTANT boolean := is_round AND pgfcm._has_costs(clustering);
    is_small CONSTANT boolean := (size + pgfcm._constant('planning_rows')) * terms < pgfcm._constant('small_work')
                                 AND (usage <> 'repeated' OR data.tolerance = 0
                                      OR terms < CASE WHEN data.is_batch THEN 64 ELSE 16 END);
    is_vector CONSTANT boolean := NOT in_memory AND pgfcm._is_unscaled_vector((data.space).features);
    has_columns CONSTANT boolean := d <= pgfcm._constant('max_columns') AND terms <= pgfcm._constant('max_terms')
                                    AND d + k <= 1500;

    -- The errors of memberships in float4, from differences and from expanded squares.
    cancellation CONSTANT float8 := pgfcm._cancellation(clustering);
    p CONSTANT float8 := pgfcm._sharpness(clustering.m);
    rounding CONSTANT float8 := pgfcm._constant('float4_error')
        * CASE clustering.rule WHEN 'softmax' THEN greatest(p, 1) ELSE 1 END;
    direct_error CONSTANT float8 := rounding * (1 + sqrt(cancellation))
        * CASE WHEN is_round THEN greatest(p / 2, 4) ELSE sqrt(d) END;
    may_expand_float4 CONSTANT boolean := rounding * cancellation <= data.tolerance * CASE WHEN is_round THEN 10
        ELSE 1 END;
    may_expand CONSTANT boolean := cancellation <= pgfcm._constant('max_cancellation') AND NOT is_small
                                   AND coalesce(clustering.m, 1) <= 2 AND NOT is_priced;
    has_vectors CONSTANT boolean := data.vector_schema IS NOT NULL AND data.fits_float4
                                    AND (usage <> 'view' OR is_vector);
    -- A large m makes all weights too small for float4. A call of pgvector's costs as much as three terms.
    wants_vectors CONSTANT boolean := has_vectors AND direct_error <= data.tolerance AND coalesce(clustering.m, 1) <= 3
                                      AND (is_vector OR terms >= 10 + k AND NOT is_small) AND NOT is_priced;
    may_search CONSTANT boolean := NOT pgfcm._has_costs(clustering) AND has_columns AND k >= 3
                                   AND NOT in_memory AND NOT is_vector
                                   AND (wants = 'best' OR wants = 'sums' AND clustering.rule = 'nearest');
    -- The share of the rows that guesses must settle, to be quicker than all distances.
    enough CONSTANT float8 := CASE WHEN forced.search = 'guess' THEN 0 WHEN wants_vectors THEN 0.95 ELSE 0.6 END;
    guess record;
BEGIN
    -- search: all distances, a guess, or a tree of cells.
    plan.search := CASE WHEN may_search AND coalesce(forced.search = 'cells',
                                                     d <= 3 AND k >= 15 * d AND size >= 2e4 * d)
                        THEN 'cells' ELSE 'all' END;
    IF may_search AND clustering.spread > 0 AND coalesce(forced.search = 'guess',
        size * k >= 2e5 AND k < least(size / 100, 300) AND d <= CASE WHEN wants_vectors THEN 12 ELSE 128 END)
    THEN
        guess := pgfcm._guess(clustering, enough);
        IF guess.settled >= enough THEN
            plan.search := 'guess';
            plan.guess_tree := guess.tree;
            plan.guess_radii := guess.radii;
        END IF;
    END IF;

    -- backend: scalar operators in float8, or pgvector's functions in float4.
    plan.backend := CASE WHEN plan.search = 'all' AND has_vectors AND coalesce(forced.backend = 'vector', wants_vectors)
                         THEN 'vector' ELSE 'scalar' END;
    plan.vector_schema := CASE plan.backend WHEN 'vector' THEN data.vector_schema END;

    -- is_prepared: one query serves many runs, and takes the clusters as parameters.
    plan.is_prepared := in_memory AND usage = 'repeated' AND coalesce(
        forced.is_prepared, plan.backend = 'vector' OR terms <= pgfcm._constant('max_prepared_terms'));
    plan.is_lateral := NOT in_memory AND (usage IN ('view', 'shards') OR (data.source).distribution_column IS NOT NULL);

    -- sums: grouped by cluster, side_by_side, grouped_vectors, or a matrix product; about the centroids or the origin.
    IF wants = 'sums' THEN
        plan.sums := pgfcm._cheapest_sums(
            clustering, scatter, has_columns, plan.backend = 'vector' AND (is_round OR may_expand_float4),
            CASE WHEN in_memory THEN size <= 16000 ELSE data.pages IS NOT NULL AND NOT plan.is_lateral END
                AND (scatter IS NULL OR may_expand_float4),
            forced.sums);
        plan.is_centered := plan.sums <> 'product' AND coalesce(forced.is_centered, CASE plan.sums
            WHEN 'grouped_vectors' THEN scatter IS NOT NULL OR clustering.rule <> 'nearest' ELSE NOT may_expand END);
        -- All weights that are dropped stay under a hundredth of the tolerance, beside the smallest cluster's.
        plan.negligible := coalesce(forced.negligible, greatest(
            CASE WHEN NOT is_small THEN 10 ^ floor(log(nullif(data.tolerance, 0) / 100 * (
                SELECT greatest(min(weight) / nullif(sum(weight), 0), 1e-9) FROM unnest(clustering.moments)))) END,
            CASE WHEN plan.backend = 'vector' THEN 1e-15 ELSE 1e-90 END));
    END IF;

    -- layout: the features are read as columns, as an array, or as the vector that they are.
    plan.layout := CASE
        WHEN plan.backend = 'vector' AND (plan.sums IN ('grouped', 'side_by_side')) IS NOT TRUE
            THEN CASE WHEN is_vector THEN 'vector' ELSE 'array' END
        WHEN has_columns AND (forced.layout IS DISTINCT FROM 'array' OR plan.search <> 'all') THEN 'columns'
        ELSE 'array' END;

    -- distances: direct from differences, expanded, or looped in a function.
    plan.distances := CASE
        WHEN plan.backend = 'vector' THEN CASE
            WHEN clustering.covariance = 'full'
             AND coalesce(forced.distances = 'expanded', may_expand_float4 AND (k >= 3 OR plan.is_prepared))
            THEN 'expanded' ELSE 'direct' END
        WHEN coalesce(forced.distances = 'looped', terms > pgfcm._constant('max_terms')) THEN 'looped'
        WHEN clustering.covariance IS DISTINCT FROM 'diagonal'
         AND coalesce(forced.distances = 'expanded', may_expand AND plan.search <> 'guess') THEN 'expanded'
        ELSE 'direct' END;
    RETURN plan;
END
$$;
