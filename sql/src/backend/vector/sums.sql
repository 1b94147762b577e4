-- Sums by pgvector's functions. Those add in float4, which drifts on a long run, so rows are added in short runs, and
-- the runs in float8. A query for runs has the columns of pgfcm._sums, with vectors as linear and quadratic.

-- The query that adds up such runs.
CREATE OR REPLACE FUNCTION pgfcm._add_runs_sql(runs text, vector_schema text) RETURNS text
LANGUAGE sql STABLE
RETURN format($sql$
    SELECT j, sum(weight), pgfcm._times(count(*)::float8, %1$s.avg(linear)::real[]::float8[]),
           pgfcm._times(count(*)::float8, %1$s.avg(quadratic)::real[]::float8[]), sum(size), sum(rows), sum(objective),
           sum(crisp_rows), sum(far_error), max(sensitivity), min(closest)
    FROM %2$s AS runs (j, weight, linear, quadratic, size, rows, objective, crisp_rows, far_error, sensitivity, closest)
    GROUP BY j$sql$, vector_schema, runs);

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

-- A vector of equal numbers.
CREATE OR REPLACE FUNCTION pgfcm._filled_sql(number text, length text, vector_schema text) RETURNS text
LANGUAGE sql STABLE
RETURN format('pg_catalog.array_fill((%s)::real, ARRAY[%s])::%s.vector', number, length, vector_schema);

-- pgvector refuses a product that underflows. After this sum, no element of a vector is that near to 0 but 0 itself.
CREATE OR REPLACE FUNCTION pgfcm._nudged_sql(vector text, length text, vector_schema text) RETURNS text
LANGUAGE sql STABLE
RETURN format('%1$s.vector_add(%2$s, %3$s)', vector_schema, vector,
              pgfcm._filled_sql('1e-10', length, vector_schema));

-- Runs of whole rows, grouped by the cluster c, with the weight g (NULL for 1). A hash deals each cluster's rows out to
-- so many runs.
CREATE OR REPLACE FUNCTION pgfcm._sums_of_vectors(
    rows pgfcm._rows, plan pgfcm._plan, clusters pgfcm._cluster[], c text, g text, totals text[], scatter text,
    runs int)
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
        e := 'e';
        rows := pgfcm._kept_layer(
            rows, e, format('%s.vector_sub(v, CASE %s %s END)', s, c, array_to_string(pivots, ' ')));
    END IF;
    ge := e;
    IF g IS NOT NULL THEN
        ge := 'ge';
        rows := pgfcm._kept_layer(rows, ge, format(
            'CASE WHEN abs(%s - ''1'') < ''1e-7'' THEN %s ELSE %s.vector_mul(%2$s, %4$s) END',
            g, e, s, pgfcm._filled_sql(g, cardinality(clusters[1].centroid)::text, s)));
    END IF;
    RETURN format(
        'SELECT %1$s, %2$s, %3$s.sum(%4$s), %5$s, %6$s FROM %7$s GROUP BY 1%8$s',
        c, coalesce('sum(' || g || ')', 'count(*)::float8'), s, ge,
        format(CASE WHEN scatter IS NULL THEN 'NULL::%s.vector' ELSE '%1$s.sum(%1$s.vector_mul(%s, %s))' END, s, ge, e),
        pgfcm._list(totals), pgfcm._from(rows), ', hashfloat8(best) / 2 % ' || nullif(runs, 1));
END
$$;
