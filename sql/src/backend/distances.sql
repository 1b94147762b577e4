-- The layer of squared distances q1, ..., qk.
--
-- A query's parameters are literals, unless it is bound: then it takes them from a column named clusters
-- of an outer query, and one plan serves many rounds. The model only tells it their number and layout.

CREATE OR REPLACE FUNCTION pgfcm._parameter(bound boolean, j int, field text, literal text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN bound THEN format('(SELECT clusters[%s].%s)', j, field) ELSE literal END;

CREATE OR REPLACE FUNCTION pgfcm._parameters(bound boolean, j int, field text, numbers float8[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    terms text[];
BEGIN
    FOR i IN 1..cardinality(numbers) LOOP
        terms[i] := pgfcm._parameter(bound, j, format('%s[%s]', field, i), pgfcm._literal(numbers[i]));
    END LOOP;
    RETURN terms;
END
$$;

-- Whether a query may expand squares and sum about the origin. That halves its work, but cancels unless
-- the clusters are wide beside their distance from the origin, and is not worth a digit on a small table.
CREATE OR REPLACE FUNCTION pgfcm._is_quick(model pgfcm._model) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    cluster pgfcm._cluster;
BEGIN
    IF (model.n::float8 * model.k * cardinality(model.features) > 5e5 AND coalesce(model.m, 1) <= 2) IS NOT TRUE THEN
        RETURN false;
    ELSIF model.clusters[1].whitener IS NOT NULL THEN
        RETURN true;  -- the floor keeps an ellipsoid wide enough
    END IF;
    FOREACH cluster IN ARRAY model.clusters LOOP
        IF (model.objective / model.weight > 1e-5 * pgfcm._dot(cluster.centroid, cluster.centroid)) IS NOT TRUE THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END
$$;

-- An ellipsoid's squared distance as a polynomial in x, by Horner's rule, where P is the inverse covariance.
--
--   abs(cPc + x1 * (-2Pc1 + x1 * P11) + x2 * (-2Pc2 + x1 * 2P21 + x2 * P22))
CREATE OR REPLACE FUNCTION pgfcm._expanded_ellipsoid_sql(x text[], cluster pgfcm._cluster) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(x);
    slopes CONSTANT float8[] := pgfcm._apply_transposed(cluster.whitener, cluster.shift);
    terms text[] := ARRAY[pgfcm._literal(pgfcm._dot(cluster.shift, cluster.shift))];
    axis float8[];
    inverse float8[];  -- row t of P
    products text[];
BEGIN
    FOR t IN 1..d LOOP
        axis := array_fill(0::float8, ARRAY[d]);
        axis[t] := 1;
        inverse := pgfcm._apply_transposed(cluster.whitener, pgfcm._apply(cluster.whitener, axis));
        products := ARRAY[pgfcm._literal(-2 * slopes[t])];
        FOR l IN 1..t LOOP
            products := products
                || format('%s * %s', x[l], pgfcm._literal(inverse[l] * CASE l WHEN t THEN 1 ELSE 2 END));
        END LOOP;
        terms := terms || format('%s * %s', x[t], pgfcm._sum(products));
    END LOOP;
    RETURN format('abs%s', pgfcm._sum(terms));
END
$$;

-- The squared distance to cluster j. A round cluster's expanded form needs the column xx, which is |x|².
--
--   round:     ((x1 - c1) * (x1 - c1) + (x2 - c2) * (x2 - c2))
--   expanded:  (xx + |c|² + x1 * -2c1 + x2 * -2c2)
--   ellipsoid: (((x1 * a11) - b1) ^ 2 + ((x1 * a21 + x2 * a22) - b2) ^ 2)
CREATE OR REPLACE FUNCTION pgfcm._distance_sql(
    rows pgfcm._rows, cluster pgfcm._cluster, j int, expanded boolean, bound boolean)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    x CONSTANT text[] := rows.x;
    d CONSTANT int := cardinality(x);
    is_full CONSTANT boolean := cardinality(cluster.whitener) > d;
    terms text[];
    whitener text[];
    products text[];
    i int := 0;
BEGIN
    IF rows.shape = 'vector' THEN
        RETURN format('%s.vector_l2_squared_distance(x, %s)', rows.vector_schema, pgfcm._parameter(
            bound, j, format('centroid::%s.vector', rows.vector_schema),
            pgfcm._vector_literal(cluster.centroid, rows.vector_schema)));
    ELSIF rows.shape = 'array' AND (bound OR rows.unrolled IS NOT TRUE) THEN
        RETURN format('pgfcm._distance(x, %s, %s)',
                      pgfcm._parameter(bound, j, 'centroid', pgfcm._literal(cluster.centroid)),
                      pgfcm._parameter(bound, j, 'whitener',
                                       coalesce(pgfcm._literal(cluster.whitener), 'NULL::float8[]')));
    ELSIF is_full AND expanded THEN
        RETURN pgfcm._expanded_ellipsoid_sql(x, cluster);
    ELSIF cluster.whitener IS NOT NULL THEN
        terms := pgfcm._parameters(bound, j, 'shift', cluster.shift);
        whitener := pgfcm._parameters(bound, j, 'whitener', cluster.whitener);
        FOR t IN 1..d LOOP
            products := '{}';
            FOR l IN (CASE WHEN is_full THEN 1 ELSE t END)..t LOOP
                i := i + 1;
                products := products || format('%s * %s', x[l], whitener[i]);
            END LOOP;
            terms[t] := format('(%s - %s) ^ ''2''', pgfcm._sum(products), terms[t]);
        END LOOP;
    ELSIF expanded THEN
        FOR l IN 1..d LOOP
            terms[l] := format('%s * %s', x[l], pgfcm._parameter(
                bound, j, format('centroid[%s] * -2', l), pgfcm._literal(-2 * cluster.centroid[l])));
        END LOOP;
        terms := ARRAY['xx', CASE
            WHEN bound THEN format('(SELECT pgfcm._dot(clusters[%1$s].centroid, clusters[%1$s].centroid))', j)
            ELSE pgfcm._literal(pgfcm._dot(cluster.centroid, cluster.centroid)) END] || terms;
    ELSE
        terms := pgfcm._parameters(bound, j, 'centroid', cluster.centroid);
        FOR l IN 1..d LOOP
            -- A product runs twice as fast as a power, and takes twice as long to plan.
            terms[l] := format(CASE WHEN bound OR d > 200 THEN '(%s - %s) ^ ''2'''
                                    ELSE '(%1$s - %2$s) * (%1$s - %2$s)' END,
                               x[l], terms[l]);
        END LOOP;
    END IF;
    RETURN pgfcm._sum(terms);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._norm_layer(rows pgfcm._rows) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._layer(rows, ARRAY[format('%s AS xx', pgfcm._sum(pgfcm._each('%1$s * %1$s', rows.x)))],
                        pgfcm._x_columns(rows));
END
$$;

-- The k distances as expressions, and the rows with what those need.
CREATE OR REPLACE FUNCTION pgfcm._distance_terms(
    INOUT rows pgfcm._rows, model pgfcm._model, bound boolean, OUT terms text[], OUT needs text[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    expanded CONSTANT boolean := (rows.shape = 'columns' OR rows.shape = 'array' AND rows.unrolled AND NOT bound)
                                 AND pgfcm._is_quick(model)
                                 AND (model.clusters[1].whitener IS NULL OR NOT bound AND rows.size >= 5000);
BEGIN
    FOR j IN 1..cardinality(model.clusters) LOOP
        terms[j] := pgfcm._distance_sql(rows, model.clusters[j], j, expanded, bound);
    END LOOP;
    needs := rows.x;
    IF expanded AND model.clusters[1].whitener IS NULL THEN
        rows := pgfcm._norm_layer(rows);
        needs := needs || 'xx'::text;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._distances(rows pgfcm._rows, model pgfcm._model, bound boolean = false)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    distances CONSTANT record := pgfcm._distance_terms(rows, model, bound);
BEGIN
    RETURN pgfcm._layer(distances.rows, pgfcm._each('%s AS q%s', distances.terms));
END
$$;

-- The squared Euclidean distances from some clusters' centroids (rows) to those of a round model (columns).
CREATE OR REPLACE FUNCTION pgfcm._distance_table(
    model pgfcm._model, clusters pgfcm._cluster[], vector_schema text = NULL)
RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    model.objective := NULL;  -- never expanded: near neighbors would cancel
    RETURN pgfcm._select(NULL::float8[], NULL, format(
            'SELECT array_agg(ARRAY[%s] ORDER BY i) FROM %s',
            pgfcm._list(pgfcm._each('q%s', cardinality(model.clusters))),
            pgfcm._from(pgfcm._distances(pgfcm._sample_rows(model, vector_schema), model))),
        ARRAY(SELECT ROW(ordinality, 1, centroid)::pgfcm._row FROM unnest(clusters) WITH ORDINALITY));
END
$$;
