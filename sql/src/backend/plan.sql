-- Every choice of how a query does its arithmetic is made here. All choices give the same answers, to the data's
-- tolerance. Tests and benchmarks force one, where it is possible, with the name of a field of pgfcm._plan:
--
--   SET pgfcm.plan = '{"backend": "scalar", "search": "all"}'

-- A term is one feature, or one entry of a covariance, for one cluster.
CREATE OR REPLACE FUNCTION pgfcm._terms(clustering pgfcm._clustering) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN pgfcm._k(clustering) * coalesce(pgfcm._covariance_entries(clustering), pgfcm._d(clustering));

-- Whether a query with all its terms takes hundreds of megabytes to plan.
CREATE OR REPLACE FUNCTION pgfcm._is_huge(clustering pgfcm._clustering) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN pgfcm._terms(clustering) > pgfcm._constant('max_terms') / 3;

-- The cheapest way to add up each cluster's rows, among those that are possible. Costs are measured nanoseconds a row.
CREATE OR REPLACE FUNCTION pgfcm._cheapest_sums(
    clustering pgfcm._clustering, scatter text, possible text[], is_centered boolean, forced text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(clustering);
    d CONSTANT int := pgfcm._d(clustering);
    is_soft CONSTANT boolean := clustering.rule <> 'nearest';
    sums CONSTANT int := 1 + d + CASE scatter WHEN 'full' THEN d * (d + 1) / 2 WHEN 'diagonal' THEN d ELSE 0 END;
    -- Grouping adds a row only to the clusters in which it has some weight. Under a large m, that is all of them.
    pairs CONSTANT float8 := CASE WHEN NOT is_soft THEN 1
                                  WHEN clustering.rule = 'ratio' AND clustering.m >= 1.4 THEN k
                                  ELSE 1 + (1 - coalesce(clustering.crisp_share, 0)) * k / 2 END;
    unnesting CONSTANT float8 := CASE WHEN is_soft THEN 60 * k + 100 * pairs ELSE 0 END;
    per_feature CONSTANT float8 := CASE WHEN scatter IS NULL THEN 0 WHEN is_centered THEN 14 ELSE 3 END;
BEGIN
    RETURN (SELECT way FROM (VALUES
        ('grouped', true, unnesting + pairs * 18 * sums),
        ('side_by_side', is_soft AND k * (sums + 2) <= 1500, k * 18 * sums),
        ('grouped_vectors', scatter IS DISTINCT FROM 'full',
         unnesting + pairs * (60 + sums * CASE WHEN is_soft THEN 12 ELSE 3 END)),
        ('product', d <= 2000, 70 + 20 * d + k * (35 + per_feature * d + 0.15 * sums))
    ) AS ways (way, fits, cost) WHERE fits AND way = ANY (possible)
    ORDER BY way = forced DESC NULLS LAST, cost LIMIT 1);
END
$$;

-- How K-means finds a row's nearest centroid: by all distances, by a guess, or in a tree of cells.
CREATE OR REPLACE FUNCTION pgfcm._with_search(
    plan pgfcm._plan, clustering pgfcm._clustering, size float8, has_vectors boolean, forced text)
RETURNS pgfcm._plan
LANGUAGE plpgsql STABLE AS $$
DECLARE
    k CONSTANT int := pgfcm._k(clustering);
    d CONSTANT int := pgfcm._d(clustering);
    -- Building a tree takes as long as a few hundred rows for each cluster.
    cells_pay CONSTANT boolean := d <= 3 AND k >= 15 * d AND size >= 20000 * d;
    guess_may_pay CONSTANT boolean := size * k >= 200000 AND k < least(size / 100, 300)
                                      AND d <= CASE WHEN has_vectors THEN 12 ELSE 128 END;
    -- The share of the rows that guesses must settle.
    enough CONSTANT float8 := CASE WHEN forced = 'guess' THEN 0 WHEN has_vectors THEN 0.9 ELSE 0.6 END;
    guess record;
BEGIN
    plan.search := CASE WHEN coalesce(forced = 'cells', cells_pay) THEN 'cells' ELSE 'all' END;
    IF clustering.spread > 0 AND coalesce(forced = 'guess', guess_may_pay) THEN
        guess := pgfcm._guess(clustering, enough);
        IF guess.settled >= enough THEN
            plan.search := 'guess';
            plan.guess_tree := guess.tree;
            plan.guess_radii := guess.radii;
        END IF;
    END IF;
    RETURN plan;
END
$$;

-- The weight, beside a row's largest, under which it is dropped. All of those together stay under a hundredth of the
-- tolerance, beside the smallest cluster's. It is a power of ten, so that a prepared query seldom has to change.
CREATE OR REPLACE FUNCTION pgfcm._negligible(clustering pgfcm._clustering, tolerance float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    least_share CONSTANT float8 := (SELECT min(weight) / nullif(sum(weight), 0) FROM unnest(clustering.moments));
    weight float8 := nullif(tolerance, 0) / 100 * greatest(least_share, 1e-9);
BEGIN
    -- A row adds its weight times its squared distance to a covariance. Under the ratio rule that product fades only as
    -- the m-th root of the weight does, and later still in a small ellipsoid. The floor limits how small that can be.
    IF clustering.rule = 'ratio' AND NOT pgfcm._is_round(clustering) THEN
        SELECT greatest(weight * pgfcm._constant('covariance_floor'),
                        exp(greatest(clustering.m * ln(weight * min(gain) / max(gain)), ln(1e-90))))
        INTO weight FROM unnest(clustering.clusters);
    END IF;
    RETURN 10 ^ floor(log(weight));
END
$$;

-- wants is sums, best (a row's cluster and its cost), memberships, or all (every distance). usage is once, repeated (on
-- the same rows, or on batches), view (stored, so it must not need pgvector unless its source does) or shards.
CREATE OR REPLACE FUNCTION pgfcm._plan(
    data pgfcm._data, clustering pgfcm._clustering, wants text, usage text, scatter text = NULL)
RETURNS pgfcm._plan
LANGUAGE plpgsql STABLE AS $$
DECLARE
    plan pgfcm._plan;
    forced CONSTANT pgfcm._plan := jsonb_populate_record(plan, nullif(current_setting('pgfcm.plan', true), '')::jsonb);
    k CONSTANT int := pgfcm._k(clustering);
    d CONSTANT int := pgfcm._d(clustering);
    terms CONSTANT int := pgfcm._terms(clustering);
    size CONSTANT float8 := pgfcm._size(data);
    in_memory CONSTANT boolean := pgfcm._is_in_memory(data);
    is_vector CONSTANT boolean := NOT in_memory AND pgfcm._is_unscaled_vector((data.space).features);
    has_room CONSTANT boolean := d <= pgfcm._constant('max_columns') AND d + k <= 1500;  -- in a layer
    has_columns CONSTANT boolean := has_room AND terms <= pgfcm._constant('max_terms');
    is_huge CONSTANT boolean := pgfcm._is_huge(clustering);
    precise CONSTANT record := pgfcm._precise_enough(clustering, data.tolerance);
    -- Small work is not worth a digit, unless it comes many times.
    is_small CONSTANT boolean := (size + pgfcm._constant('planning_rows')) * terms < pgfcm._constant('small_work')
        AND (usage <> 'repeated' OR data.tolerance = 0 OR terms < CASE WHEN data.is_batch THEN 64 ELSE 16 END);
    may_expand CONSTANT boolean := precise.float8_expanded AND NOT is_small;
    has_vectors CONSTANT boolean :=
        data.vector_schema IS NOT NULL AND data.fits_float4 AND (usage <> 'view' OR is_vector);
    -- A call of pgvector's costs as much as a term or two, and packing a row as much as ten.
    wants_vectors CONSTANT boolean :=
        has_vectors AND precise.float4_direct AND (is_vector OR terms >= k + 10 AND NOT is_small);
    takes_vectors CONSTANT boolean := has_vectors AND coalesce(forced.backend = 'vector', wants_vectors);
    is_short boolean;
BEGIN
    plan.is_lateral := NOT in_memory AND (usage IN ('view', 'shards') OR (data.source).distribution_column IS NOT NULL);

    plan.search := 'all';
    IF (wants = 'best' OR wants = 'sums' AND clustering.rule = 'nearest') AND NOT pgfcm._has_costs(clustering)
       AND has_columns AND k >= 3 AND NOT in_memory AND NOT is_vector
       AND (usage <> 'repeated' OR forced.search <> 'all')
    THEN
        plan := pgfcm._with_search(plan, clustering, size, takes_vectors, forced.search);
    ELSIF wants <> 'all' AND clustering.kernel = 'gaussian' AND clustering.covariance = 'full' AND has_room
          AND NOT takes_vectors
    THEN
        plan.search := CASE
            WHEN has_vectors AND precise.float4_rough AND NOT is_vector
             AND coalesce(forced.search = 'float4_bounds', is_huge) THEN 'float4_bounds'
            WHEN forced.search IS NOT NULL THEN CASE forced.search WHEN 'bounds' THEN 'bounds' ELSE 'all' END
            WHEN is_huge AND has_columns OR size * terms < 4 * pgfcm._constant('small_work') OR in_memory THEN 'all'
            ELSE 'bounds' END;
        plan.widest_variances := CASE plan.search WHEN 'bounds' THEN pgfcm._widest_variances(clustering) END;
        -- Euclidean bounds take about 3 / d of the distances' time.
        IF plan.search = 'bounds' AND forced.search IS NULL
           AND pgfcm._share_ruled_out(clustering, plan.widest_variances) <= 0.1 + 3.0 / d THEN
            plan.search := 'all';
        END IF;
    END IF;

    -- Scalar operators in float8, or pgvector's functions in float4.
    plan.backend := CASE WHEN plan.search = 'all' AND takes_vectors THEN 'vector' ELSE 'scalar' END;
    IF plan.backend = 'vector' OR plan.search = 'float4_bounds' THEN
        plan.vector_schema := data.vector_schema;
    END IF;

    -- One query may serve many runs. It runs on one core, which on a table only pgvector makes up for.
    plan.is_prepared := usage = 'repeated' AND plan.search = 'all' AND coalesce(
        forced.is_prepared, plan.backend = 'vector' OR in_memory AND terms <= pgfcm._constant('max_prepared_terms'));

    IF wants = 'sums' THEN
        -- pgvector adds in float4, and a vector holds 16,000 numbers, so it takes rows in short runs.
        is_short := (in_memory OR plan.is_prepared) AND size <= pgfcm._constant('held_rows');
        plan.in_blocks := NOT in_memory AND NOT plan.is_prepared AND NOT plan.is_lateral AND data.pages IS NOT NULL;
        plan.sums := pgfcm._cheapest_sums(clustering, scatter, ARRAY[
            'grouped', CASE WHEN has_columns THEN 'side_by_side' END,
            CASE WHEN plan.backend = 'vector' THEN 'grouped_vectors' END,
            CASE WHEN plan.backend = 'vector' AND (is_short OR plan.in_blocks)
                  AND (scatter IS NULL OR precise.float4_centered OR forced.sums = 'product') THEN 'product' END],
            NOT precise.float4_expanded, forced.sums);
        plan.in_blocks := plan.in_blocks AND plan.sums IN ('product', 'grouped_vectors');
        -- Sums about the centroids do not cancel. Those about the origin are quicker.
        plan.is_centered := coalesce(forced.is_centered, CASE plan.sums
            WHEN 'product' THEN scatter IS NOT NULL AND NOT precise.float4_expanded
            WHEN 'grouped_vectors'
                THEN scatter IS NOT NULL OR clustering.rule <> 'nearest' OR NOT (is_short OR plan.in_blocks)
            ELSE NOT may_expand END);
        -- A product takes as long whatever it drops, and would drop far rows for the little that robust_q leaves them.
        plan.negligible := coalesce(forced.negligible, greatest(
            CASE WHEN NOT is_small AND clustering.rule <> 'nearest' AND plan.sums <> 'product'
                 THEN pgfcm._negligible(clustering, data.tolerance) END,
            CASE plan.backend WHEN 'vector' THEN 1e-15 ELSE 1e-90 END));  -- whose products do not underflow
    END IF;

    -- The features are read as columns, as an array, or as the vector that they are.
    plan.layout := CASE
        WHEN plan.backend = 'vector' AND (plan.sums IN ('grouped', 'side_by_side')) IS NOT TRUE
            THEN CASE WHEN is_vector THEN 'vector' ELSE 'array' END
        WHEN plan.search = 'float4_bounds' THEN 'array'
        WHEN has_columns AND forced.layout IS DISTINCT FROM 'array' OR plan.search <> 'all' THEN 'columns'
        ELSE 'array' END;

    -- Distances come directly from differences, from expanded squares, or from a loop in a function. A Gaussian's cost
    -- is such a polynomial too, so it can be folded into the square where the distances themselves are not wanted.
    plan.distances := CASE
        WHEN clustering.covariance = 'diagonal' AND terms <= pgfcm._constant('max_terms') THEN 'direct'
        WHEN plan.backend = 'vector' THEN CASE
            WHEN clustering.covariance IS DISTINCT FROM 'full' OR NOT coalesce(
                forced.distances IN ('expanded', 'folded'), precise.float4_expanded AND (k >= 3 OR plan.is_prepared))
                THEN 'direct'
            WHEN clustering.kernel = 'gaussian' AND clustering.robust_q IS NULL AND wants <> 'all'
             AND coalesce(forced.distances = 'folded', precise.float4_folded) THEN 'folded'
            ELSE 'expanded' END
        WHEN plan.search = 'float4_bounds'
          OR coalesce(forced.distances = 'looped', terms > pgfcm._constant('max_terms')) THEN 'looped'
        WHEN coalesce(forced.distances = 'expanded', may_expand AND plan.search <> 'guess') THEN 'expanded'
        ELSE 'direct' END;
    RAISE DEBUG 'plan for % rows and % clusters: %', round(size), k,
        concat_ws(', ', plan.backend, plan.search, plan.distances, plan.sums);
    RETURN plan;
END
$$;
