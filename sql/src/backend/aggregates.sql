-- The aggregates of a pass, whichever way its query groups them.

-- Sums are taken about the centroids, where nothing cancels, or about the origin (NULL), which is quicker.
-- pgvector's are in float4, and its pivots stay clear of zero so that no product underflows.
CREATE OR REPLACE FUNCTION pgfcm._pivots(model pgfcm._model, shape text) RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF shape = 'vector' THEN
        RETURN ARRAY(SELECT pgfcm._round(ARRAY(
                         SELECT CASE WHEN abs(c) < 1e-6 THEN 1e-6 ELSE c END::real::float8 FROM unnest(centroid) AS c))
                     FROM unnest(model.clusters));
    END IF;
    RETURN CASE WHEN NOT pgfcm._is_quick(model) THEN model.clusters END;
END
$$;

-- The entries of a bᵀ that a covariance has: {a1 * b1, a2 * b1, a2 * b2} if it is full.
CREATE OR REPLACE FUNCTION pgfcm._products(a text[], b text[], covariance text) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN ARRAY(SELECT format('%s * %s', a[t], b[l]) FROM pgfcm._entries(cardinality(a), covariance = 'full')
                 ORDER BY i);
END
$$;

-- The aggregates for the fields weight, linear and quadratic. A weight g of NULL is 1.
--
--   sum(g), ARRAY[sum(g * e1), sum(g * e2)], ARRAY[sum(g * e1 * e1), sum(g * e2 * e2)]
CREATE OR REPLACE FUNCTION pgfcm._aggregates(g text, linear text[], quadratic text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN format('%s, ARRAY[%s], %s', coalesce('sum(' || g || ')', 'count(*)::float8'),
                  pgfcm._list(pgfcm._each('sum(%s)', linear)),
                  CASE WHEN quadratic IS NULL THEN 'NULL::float8[]'
                       ELSE format('ARRAY[%s]', pgfcm._list(pgfcm._each('sum(%s)', quadratic))) END);
END
$$;

-- The aggregates for the fields size to far, which count each row once: where the condition holds.
CREATE OR REPLACE FUNCTION pgfcm._tallies(rows pgfcm._rows, model pgfcm._model, condition text, watch pgfcm._watch)
RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    filter CONSTANT text := ' FILTER (WHERE ' || condition || ')';
    q CONSTANT text := CASE WHEN model.covariance IS NULL THEN 'best' ELSE 'qs[j]' END;
    tallies text[] := ARRAY[
        format('(%s%s)::float8', coalesce('sum(' || rows.weight || ')', 'count(*)'), filter),
        format('(count(*)%s)::float8', filter),
        format('sum(%s)%s', pgfcm._weighted(rows, pgfcm._objective_sql(model)), filter),
        'NULL::float8', 'NULL::float8', 'NULL::float8'];
BEGIN
    IF watch.separation IS NOT NULL THEN
        tallies[4] := format($sql$max(top * ('1' - top) * ('1' / %1$s + '1' / greatest(%1$s, %2$s - %1$s)))%3$s$sql$,
                             'sqrt(best + ''1e-200'')', pgfcm._literal(watch.separation), filter);
        tallies[5] := format('min(best)%s', filter);
    END IF;
    IF watch.far IS NOT NULL THEN
        tallies[6] := format('sum(%s) FILTER (WHERE %s > %s%s)', pgfcm._weighted(rows, q), q,
                             pgfcm._literal(watch.far), ' AND ' || condition);
    END IF;
    RETURN tallies;
END
$$;
