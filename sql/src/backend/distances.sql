-- The backend's other operations: distances between centroids, and what compares or multiplies whole data sets.

-- The squared Euclidean distances from some clusters' centroids (rows) to those of a clustering (columns).
CREATE OR REPLACE FUNCTION pgfcm._distances(
    clusters pgfcm._cluster[], clustering pgfcm._clustering, tolerance float8 = pgfcm._constant('default_tolerance'))
RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    few_terms CONSTANT int := 5000;  -- a loop over these is over before a query has been planned
    others CONSTANT pgfcm._cluster[] := clustering.clusters;
    centroids pgfcm._data;
BEGIN
    IF cardinality(clusters) * cardinality(others) * pgfcm._d(clustering)::bigint <= few_terms THEN
        RETURN ARRAY(SELECT ARRAY(SELECT pgfcm._distance(a.centroid, b.centroid, NULL) FROM unnest(others) AS b)
                     FROM unnest(clusters) AS a);
    END IF;
    centroids := pgfcm._in_memory(
        pgfcm._no_data(0, tolerance),
        ARRAY(SELECT ROW(ordinality, 1, centroid)::pgfcm._point FROM unnest(clusters) WITH ORDINALITY), false);
    RETURN pgfcm._ask_scores(NULL::float8[], centroids, pgfcm._kmeans_at(clustering, others), '{i,qs}',
                             'SELECT array_agg(qs ORDER BY i) FROM scores');
END
$$;

-- The least squared distance between two of a clustering's centroids; NULL if it has only one.
CREATE OR REPLACE FUNCTION pgfcm._closest_pair(clustering pgfcm._clustering) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    apart CONSTANT float8[] := pgfcm._distances(clustering.clusters, clustering);
BEGIN
    RETURN (SELECT abs(min(q)) FROM unnest(apart) WITH ORDINALITY AS pair (q, i)
            WHERE (i - 1) % (pgfcm._k(clustering) + 1) > 0);
END
$$;

-- The largest change of any row's membership from one clustering to the next.
CREATE OR REPLACE FUNCTION pgfcm._largest_change(data pgfcm._data, clustering pgfcm._clustering, next pgfcm._clustering)
RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    plan CONSTANT pgfcm._plan := pgfcm._plan(data, clustering, 'all', 'once');
    rows pgfcm._rows := pgfcm._feature_rows(data, plan, pgfcm._d(clustering), '{}', true, NULL);
BEGIN
    rows := pgfcm._with_inputs(rows, plan, clustering, false,
                               CASE WHEN NOT pgfcm._is_in_memory(data) THEN pgfcm._safe_bound(clustering) END);
    rows.keep := rows.inputs;
    rows := pgfcm._memberships(rows, plan, clustering);
    -- This hides the first set of columns from lateral layers, which would see both.
    rows.sql := format('(SELECT %s AS before, %s FROM %s) AS earlier', pgfcm._memberships_sql(clustering),
                       pgfcm._list(rows.inputs), rows.sql);
    rows.depth := 0;
    rows.keep := '{before}';
    RETURN pgfcm._ask(NULL::float8, data, format(
        'SELECT max(greatest(%s)) FROM %s', pgfcm._list(pgfcm._each('abs(r%1$s * top - before[%1$s])', pgfcm._k(next))),
        pgfcm._from(pgfcm._memberships(rows, plan, next))));
END
$$;

-- The scatter of points in memory about a mean, times a direction, without forming that matrix.
CREATE OR REPLACE FUNCTION pgfcm._scatter_times(data pgfcm._data, mean float8[], direction float8[]) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(mean);
    plan pgfcm._plan;
    rows pgfcm._rows;
BEGIN
    plan.layout := CASE WHEN d <= pgfcm._constant('max_columns') THEN 'columns' ELSE 'array' END;
    plan.is_centered := false;
    rows := pgfcm._feature_rows(data, plan, d, '{}', true, NULL);
    rows.keep := rows.x_columns;
    rows := pgfcm._kept_layer(rows, 'g', format(
        'w * (%s - %s)', pgfcm._sum(pgfcm._row_products(pgfcm._numbers_sql(plan, NULL, direction), rows.x)),
        pgfcm._literal(pgfcm._dot(mean, direction))));
    RETURN pgfcm._ask(NULL::float8[], data, format('SELECT linear FROM (%s) AS sums (j, weight, linear)',
                                                   pgfcm._sums_grouped(rows, plan, NULL, '1', 'g', '{0}', NULL)));
END
$$;

-- The SQL of one pass over a table, as it runs where the table cannot be read by ranges of pages.
CREATE OR REPLACE FUNCTION pgfcm._explain_sums(data pgfcm._data, clustering pgfcm._clustering, usage text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    extras pgfcm._extras;
BEGIN
    data.pages := NULL;
    extras.scatter := clustering.covariance;
    extras.sizes := true;
    RETURN pgfcm._sums_sql(data, pgfcm._plan(data, clustering, 'sums', usage, extras.scatter), clustering, extras);
END
$$;
