-- Sums by pgvector's functions. Its avg adds in float8, where its sum would drift on a long run.

CREATE OR REPLACE FUNCTION pgfcm._vector_sum_sql(vectors text, vector_schema text) RETURNS text
LANGUAGE sql STABLE
RETURN format('pgfcm._times(count(*)::float8, %s.avg(%s)::real[]::float8[])', vector_schema, vectors);

-- A centroid as a pivot in float4. It stays clear of zero, so that no product of differences from it underflows.
CREATE OR REPLACE FUNCTION pgfcm._vector_pivot(centroid float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    FOR l IN 1..cardinality(centroid) LOOP
        centroid[l] := CASE WHEN abs(centroid[l]) < 1e-6 THEN 1e-6 ELSE centroid[l] END::real;
    END LOOP;
    RETURN centroid;
END
$$;

-- Whole rows added up, grouped by the cluster c, with the weight g (NULL for 1). The columns are those of pgfcm._sums.
CREATE OR REPLACE FUNCTION pgfcm._sums_of_vectors(
    rows pgfcm._rows, plan pgfcm._plan, clusters pgfcm._cluster[], c text, g text, totals text[], scatter text)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s CONSTANT text := plan.vector_schema;
    pivots text[];
    e text := 'v';
    ge text;
BEGIN
    IF plan.is_centered THEN
        FOR j IN 1..cardinality(clusters) LOOP
            pivots[j] := format('WHEN %s THEN %s', j, pgfcm._array_sql(
                plan, format('pgfcm._vector_pivot(clusters[%s].centroid)', j),
                pgfcm._vector_pivot(clusters[j].centroid), s || '.vector'));
        END LOOP;
        rows := pgfcm._kept_layer(rows, 'e',
                                  format('%s.vector_sub(v, CASE %s %s END)', s, c, array_to_string(pivots, ' ')));
        e := 'e';
    END IF;
    ge := e;
    IF g IS NOT NULL THEN
        rows := pgfcm._layer(rows, ARRAY[format($sql$
            CASE WHEN abs(%1$s - '1') < '1e-7' THEN %2$s
                 ELSE %3$s.vector_mul(%2$s,
                                      pg_catalog.array_fill((%1$s)::real, ARRAY[%4$s])::%3$s.vector) END AS ge$sql$,
            g, e, s, cardinality(rows.x))]);
        ge := 'ge';
    END IF;
    RETURN format('SELECT %s, %s, %s, %s, %s FROM %s GROUP BY 1',
        c, coalesce('sum(' || g || ')', 'count(*)::float8'), pgfcm._vector_sum_sql(ge, s),
        CASE WHEN scatter IS NULL THEN 'NULL::float8[]'
             ELSE pgfcm._vector_sum_sql(format('%s.vector_mul(%s, %s)', s, ge, e), s) END,
        pgfcm._list(totals), pgfcm._from(rows));
END
$$;
