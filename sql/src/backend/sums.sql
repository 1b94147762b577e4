-- The first of the backend's operations: one pass over a data set, which gives each cluster's moments.

-- The aggregates for the fields size to closest of pgfcm._sums, over the rows for which a condition holds.
CREATE OR REPLACE FUNCTION pgfcm._totals(
    rows pgfcm._rows, clustering pgfcm._clustering, extras pgfcm._extras, condition text)
RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    filter CONSTANT text := coalesce(' FILTER (WHERE ' || condition || ')', '');
    also CONSTANT text := coalesce(' AND ' || condition, '');
BEGIN
    RETURN pgfcm._each('(%s)::float8', array_replace(ARRAY[
        coalesce('sum(' || rows.weight || ')', 'count(*)') || filter,
        'count(*)' || filter,
        format('sum(%s)%s', pgfcm._weighted(rows, pgfcm._loss_sql(rows, clustering)), filter),
        CASE WHEN clustering.rule <> 'nearest' THEN format('count(*) FILTER (WHERE top > ''0.9999999''%s)', also) END,
        format('sum(%s) FILTER (WHERE %s > ', pgfcm._weighted(rows, rows.q), rows.q)
            || pgfcm._literal(extras.far_q) || also || ')',
        CASE WHEN extras.separation IS NOT NULL THEN format(
            $sql$max(top * ('1' - top) * ('1' / %1$s + '1' / greatest(%1$s, %2$s - %1$s)))%3$s$sql$,
            'sqrt(best + ''1e-200'')', pgfcm._literal(extras.separation), filter) END,
        CASE WHEN extras.separation IS NOT NULL THEN 'min(best)' || filter END], NULL, 'NULL'));
END
$$;

-- The same for a query that does not group. The first cluster has the totals of all, but for sizes if those are wanted.
CREATE OR REPLACE FUNCTION pgfcm._totals_by_cluster(
    rows pgfcm._rows, clustering pgfcm._clustering, extras pgfcm._extras)
RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    totals text[] := pgfcm._totals(rows, clustering, extras, NULL);
    lists text[];
BEGIN
    FOR j IN 1..pgfcm._k(clustering) LOOP
        IF extras.sizes THEN
            totals[1] := format('(%s FILTER (WHERE j = %s))::float8',
                                coalesce('sum(' || rows.weight || ')', 'count(*)'), j);
            totals[2] := format('(count(*) FILTER (WHERE j = %s))::float8', j);
        END IF;
        lists[j] := pgfcm._list(totals);
        totals := array_fill('NULL::float8'::text, ARRAY[cardinality(totals)]);
    END LOOP;
    RETURN lists;
END
$$;

-- The query of a pass. Its one value is a pgfcm._sums[].
CREATE OR REPLACE FUNCTION pgfcm._sums_sql(
    data pgfcm._data, plan pgfcm._plan, clustering pgfcm._clustering, extras pgfcm._extras)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_soft CONSTANT boolean := clustering.rule <> 'nearest';
    rows pgfcm._rows := pgfcm._feature_rows(data, plan, pgfcm._d(clustering), '{}', true,
                                            CASE WHEN plan.in_blocks THEN pgfcm._in_block_sql() END);
    runs CONSTANT int := CASE
        WHEN plan.in_blocks THEN 1
        ELSE ceil(pgfcm._size(data) / pgfcm._k(clustering) / pgfcm._constant('held_rows')) END;
    c CONSTANT text := CASE WHEN is_soft THEN 'c' ELSE 'j' END;          -- where sums are grouped: the cluster
    g CONSTANT text := CASE WHEN is_soft THEN 'g' ELSE rows.weight END;  -- and the row's weight in it
    totals text[];
    query text;
BEGIN
    rows.keep := array_remove(ARRAY[rows.weight], NULL)
                 || CASE WHEN plan.sums IN ('grouped', 'side_by_side') THEN rows.x_columns END;
    rows := pgfcm._with_inputs(rows, plan, clustering, data.is_batch);
    rows.keep := rows.keep || CASE WHEN plan.sums IN ('grouped_vectors', 'product') THEN '{v}'::text[] END;
    rows := pgfcm._memberships(rows, plan, clustering, CASE
        WHEN clustering.robust_q IS NOT NULL THEN '{qs}'
        WHEN extras.far_q IS NOT NULL OR pgfcm._is_round(clustering) THEN '{q}' ELSE '{}' END::text[]);
    IF is_soft AND plan.sums <> 'product' THEN
        rows := pgfcm._layer(rows, ARRAY[pgfcm._row_factor_sql(rows, clustering) || ' AS row_factor'],
                             pgfcm._each('r%s', pgfcm._k(clustering)) || pgfcm._costs_for_weights(plan, clustering));
    END IF;

    IF plan.sums = 'side_by_side' THEN
        RETURN pgfcm._with_held(rows, pgfcm._sums_side_by_side(rows, plan, clustering, extras));
    ELSIF plan.sums = 'product' THEN
        query := pgfcm._product_sql(rows, plan, clustering, extras);
    ELSE
        totals := pgfcm._totals(rows, clustering, extras, CASE WHEN is_soft THEN 'c = j' END);
        rows := CASE WHEN is_soft THEN pgfcm._unnest_weights(rows, plan, clustering) ELSE rows END;
        query := CASE plan.sums
            WHEN 'grouped' THEN pgfcm._sums_grouped(rows, plan, clustering.clusters, c, g, totals, extras.scatter)
            ELSE pgfcm._sums_of_vectors(rows, plan, clustering.clusters, c, g, totals, extras.scatter, runs) END;
    END IF;
    query := pgfcm._with_held(rows, query);
    IF plan.in_blocks THEN
        query := pgfcm._all_blocks_sql(data, plan, query);
    ELSIF plan.sums <> 'grouped' THEN
        query := pgfcm._add_runs_sql(format('(%s)', query), plan.vector_schema);
    END IF;
    RETURN format('SELECT pg_catalog.array_agg(ROW(sums.*)::pgfcm._sums) FROM (%s) AS sums (j, %s)',
                  query, pgfcm._list(pgfcm._each('field%s', 10)));
END
$$;

-- Moments from sums, of which a cluster may have several. A cluster without weight keeps its centroid.
CREATE OR REPLACE FUNCTION pgfcm._to_pass(sums pgfcm._sums[], plan pgfcm._plan, clusters pgfcm._cluster[])
RETURNS pgfcm._pass
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    k CONSTANT int := cardinality(clusters);
    pass pgfcm._pass;
    added pgfcm._moments[];  -- each cluster's weight, linear and quadratic sums
    sizes float8[] := array_fill(0::float8, ARRAY[k]);
    counts bigint[] := array_fill(0::bigint, ARRAY[k]);
    s pgfcm._sums;
    m pgfcm._moments;
    e float8[];
BEGIN
    SELECT coalesce(sum(rows), 0), coalesce(sum(objective), 0), sum(crisp_rows) / nullif(sum(rows), 0), sum(far_error),
           max(sensitivity), min(closest)
    INTO pass.rows, pass.objective, pass.crisp_share, pass.far_error, pass.sensitivity, pass.closest FROM unnest(sums);
    FOREACH s IN ARRAY coalesce(sums, '{}') LOOP
        sizes[s.j] := sizes[s.j] + coalesce(s.size, 0);
        counts[s.j] := counts[s.j] + coalesce(s.rows, 0);
        m := added[s.j];
        added[s.j] := CASE WHEN m.weight IS NULL THEN ROW(s.weight, s.linear, s.quadratic)::pgfcm._moments
                           ELSE ROW(m.weight + s.weight, pgfcm._plus(m.mean, 1, s.linear),
                                    pgfcm._plus(m.scatter, 1, s.quadratic))::pgfcm._moments END;
    END LOOP;
    FOR j IN 1..k LOOP
        m := added[j];
        IF (m.weight > 1e-150) IS NOT TRUE THEN
            m := ROW(0, clusters[j].centroid, pgfcm._times(0, sums[1].quadratic))::pgfcm._moments;
        ELSE
            e := pgfcm._flushed_quotients(m.mean, m.weight);
            m.scatter := pgfcm._plus_outer(m.scatter, -m.weight, e);
            m.mean := CASE WHEN NOT plan.is_centered THEN e
                           WHEN plan.sums IN ('grouped_vectors', 'product')
                               THEN pgfcm._plus(pgfcm._vector_pivot(clusters[j].centroid), 1, e)
                           ELSE pgfcm._plus(clusters[j].centroid, 1, e) END;
        END IF;
        pass.moments := pass.moments || m;
    END LOOP;
    pass.sizes := sizes;
    pass.counts := counts;
    RETURN pass;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._run_sums(
    data pgfcm._data, plan pgfcm._plan, clustering pgfcm._clustering, extras pgfcm._extras)
RETURNS pgfcm._sums[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    name text;
BEGIN
    IF NOT plan.is_prepared THEN
        RETURN pgfcm._ask(NULL::pgfcm._sums[], data, pgfcm._sums_sql(data, plan, clustering, extras));
    END IF;
    name := pgfcm._prepared_name(data, plan, clustering, extras::text);
    IF NOT pgfcm._is_prepared(name) THEN
        PERFORM pgfcm._prepare_query(name, pgfcm._sums_sql(data, plan, clustering, extras), data.points, plan,
                                     pgfcm._k(clustering));
    END IF;
    RETURN pgfcm._run_prepared(NULL::pgfcm._sums[], name, plan, clustering.clusters, NULL,
                               CASE WHEN data.is_batch THEN data.points END);
END
$$;

-- The E step: scores the data's rows, and adds them up by their weights in each cluster. A sample's sums are scaled up
-- to the weight that it stands for. Soft clusters' sizes come only where a fit could end: with a scatter, and
-- neither on a sample nor in a start.
CREATE OR REPLACE FUNCTION pgfcm._sums(data pgfcm._data, clustering pgfcm._clustering, extras pgfcm._extras = NULL)
RETURNS pgfcm._pass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- On a table, extras are asked for once.
    usage CONSTANT text := CASE
        WHEN pgfcm._is_in_memory(data) OR pgfcm._is_holdable(data, clustering.rule) AND extras IS NULL THEN 'repeated'
        ELSE 'once' END;
    plan pgfcm._plan;
    pass pgfcm._pass;
    factor float8;
BEGIN
    extras.scatter := coalesce(extras.scatter, clustering.covariance);
    extras.sizes := clustering.rule = 'nearest' OR extras.scatter IS NOT NULL AND data.is_sample IS NOT TRUE
                                                   AND data.tolerance < pgfcm._constant('start_tolerance');
    plan := pgfcm._plan(data, clustering, 'sums', usage, extras.scatter);
    IF plan.backend = 'scalar' THEN
        pass := pgfcm._to_pass(pgfcm._run_sums(data, plan, clustering, extras), plan, clustering.clusters);
    ELSE
        -- Only reading a row shows that it, or its weight, is out of float4's range.
        BEGIN
            pass := pgfcm._to_pass(pgfcm._run_sums(data, plan, clustering, extras), plan, clustering.clusters);
        EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
            RAISE DEBUG 'this pass is done again in float8: %', SQLERRM;
            PERFORM pgfcm._release_prepared();
        END;
        IF (pass.objective * 0 = 0) IS NOT TRUE THEN
            data.fits_float4 := false;
            RETURN pgfcm._sums(data, clustering, extras);
        END IF;
    END IF;

    pass.vector_schema := CASE plan.backend WHEN 'vector' THEN plan.vector_schema END;
    IF data.is_sample THEN
        factor := coalesce(data.weight / (SELECT nullif(sum(size), 0) FROM unnest(pass.sizes) AS size), 1);
        pass.moments := pgfcm._reweigh(pass.moments, factor);
        pass.sizes := pgfcm._times(factor, pass.sizes);
        pass.objective := factor * pass.objective;
        pass.far_error := factor * pass.far_error;
    END IF;
    RETURN pass;
END
$$;
