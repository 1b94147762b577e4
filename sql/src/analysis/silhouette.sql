-- Silhouettes. They compare rows with rows, so they are taken on a sample of bounded size.

-- How many rows to compare, for about so many terms of a distance. pgvector's terms are all but free.
CREATE OR REPLACE FUNCTION pgfcm._silhouette_size(model pgfcm._model, data pgfcm._data, terms float8) RETURNS int
LANGUAGE sql STABLE
RETURN sqrt(terms / (10 + cardinality((model).features) * CASE pgfcm._shape(model, (data).vector_schema, 2)
                          WHEN 'vector' THEN 0.02 WHEN 'columns' THEN 1 ELSE 3 END));

-- {the silhouette, the fuzzy silhouette} of the data's sample: the mean over about probes of its rows, each
-- compared with all of them. The fuzzy one weighs a row by how far its top membership leads its next.
CREATE OR REPLACE FUNCTION pgfcm._silhouettes(model pgfcm._model, data pgfcm._data, probes int) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows CONSTANT pgfcm._rows := pgfcm._members(model, data, 0);
    -- A row's own weight, which is no neighbor of it. The rest of a heavier row's is at distance 0.
    own CONSTANT float8 := CASE WHEN data.whole THEN 1 ELSE (SELECT min(w) FROM unnest(data.sample)) END;
BEGIN
    RETURN pgfcm._ask(NULL::float8[], data, 0, format($sql$
        WITH members AS MATERIALIZED (SELECT i, w, j, %1$s AS lead, %2$s FROM %3$s),
        probes AS (
            SELECT w, j, lead, ARRAY[pgfcm._round(%4$s)] AS clusters FROM members
            WHERE pgfcm._random(0, 0, i) < %5$s * w / %6$s OFFSET 0),
        rated AS (
            SELECT greatest(probes.w, %6$s / %5$s) AS w, lead, other,
                   coalesce((other - own) / nullif(greatest(own, other), 0), 0) AS s
            FROM probes, LATERAL (
                SELECT min(total / nullif(weight - least(probes.w, %6$s), 0)) FILTER (WHERE j = probes.j) AS own,
                       min(total / weight) FILTER (WHERE j <> probes.j) AS other
                FROM (SELECT j, sum(w) AS weight, sum(w * %7$s) AS total FROM members GROUP BY j) AS totals) AS means)
        SELECT ARRAY[sum(w * s) / sum(w), sum(w * lead * s) / nullif(sum(w * lead), 0)] FROM rated
        WHERE other IS NOT NULL$sql$,
        CASE model.rule WHEN 'nearest' THEN 'NULL::float8' ELSE format(
            '(SELECT top - u FROM unnest(%s) AS u ORDER BY u DESC OFFSET 1 LIMIT 1)',
            pgfcm._memberships_sql(model)) END,
        pgfcm._list(pgfcm._x_columns(rows)), pgfcm._from(rows), pgfcm._x_array(rows),
        pgfcm._literal(CASE WHEN probes >= cardinality(data.sample) THEN 1e100
                            ELSE probes * own / pgfcm._total_weight(data.sample) END),
        pgfcm._literal(own),
        format(CASE model.metric WHEN 'cosine' THEN '%s' ELSE 'sqrt(%s)' END,  -- in proportion to the model's metric
               pgfcm._distance_sql(rows, pgfcm._round(model.clusters[1].centroid), 1, false, true))));
END
$$;
