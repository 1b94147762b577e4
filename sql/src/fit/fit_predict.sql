-- A fit on rows that are given as arrays, which stores nothing and returns each row's results.

CREATE OR REPLACE FUNCTION pgfcm._check_given(keys text[], features float8[], weights float8[]) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    hint CONSTANT text := 'Aggregate them in one query, as in array_agg(id), array_agg(ARRAY[x, y]).';
    too_many CONSTANT text := 'Use pgfcm.fit, which reads a table or a view of any size.';
    n CONSTANT int := coalesce(cardinality(keys), 0);
BEGIN
    PERFORM pgfcm._require(
        coalesce(array_ndims(keys), 1) = 1 AND coalesce(array_ndims(weights), 1) = 1
            AND coalesce(array_ndims(features), 1) <= 2,
        'keys and weights must be flat arrays, and features a matrix', hint);
    PERFORM pgfcm._require(
        coalesce(array_length(features, 1), 0) = n,
        format('there are %s keys for %s rows of features', n, coalesce(array_length(features, 1), 0)), hint);
    PERFORM pgfcm._require(coalesce(cardinality(weights), n) = n,
                           format('there are %s keys for %s weights', n, cardinality(weights)), hint);
    PERFORM pgfcm._require_within('rows for fit_predict', n, 50000, too_many);
    PERFORM pgfcm._require_within('features for fit_predict', array_length(features, 2), 1536, too_many);
    PERFORM pgfcm._require_within('values for fit_predict', cardinality(features), 500000, too_many);
END
$$;

-- For a model with fewer clusters than there are centroids: the number of the centroid that each cluster matches.
CREATE OR REPLACE FUNCTION pgfcm._numbers_among(model pgfcm._model, k int, centroids float8[]) RETURNS int[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    clustering CONSTANT pgfcm._clustering := pgfcm._clustering_of(model);
    given CONSTANT pgfcm._cluster[] := pgfcm._given_centroids(k, pgfcm._space_of(model), centroids);
    squares CONSTANT float8[] := pgfcm._distances(clustering.clusters, pgfcm._kmeans_at(clustering, given));
BEGIN
    RETURN (pgfcm._match_nearest(squares || array_fill(0::float8, ARRAY[k - model.k, k])))[:model.k];
END
$$;

-- The given rows' results in their order, with each cluster under its number among k.
CREATE OR REPLACE FUNCTION pgfcm._placements(model pgfcm._model, source pgfcm._source, numbers int[], k int)
RETURNS pgfcm._placement[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_crisp CONSTANT boolean := model.rule = 'nearest';
    memberships CONSTANT text[] := ARRAY(
        SELECT format(CASE WHEN j IS NULL THEN '0'
                           WHEN is_crisp THEN '(cluster = %s)::int'
                           ELSE 'memberships[%s]' END, j)
        FROM (SELECT array_position(numbers, number) FROM generate_series(1, k) AS number) AS place (j));
BEGIN
    source.key := '{i}';
    RETURN pgfcm._select(NULL::pgfcm._placement[], source, format($sql$
        SELECT array_agg(CASE WHEN cluster IS NOT NULL
                              THEN ROW((%L::int[])[cluster], %s, ARRAY[%s], distance)::pgfcm._placement END ORDER BY i)
        FROM (%s OFFSET 0) AS scores$sql$,
        numbers, CASE WHEN is_crisp THEN '1' ELSE 'membership' END, pgfcm._list(memberships),
        pgfcm._score_sql(model, source)));
END
$$;

-- NULL if no row can take part. It runs once for each group of a query, so it keeps its notices to itself.
CREATE OR REPLACE FUNCTION pgfcm._fit_predict(
    keys text[], key_type regtype, features float8[], weights float8[], options pgfcm._options)
RETURNS pgfcm._placement[]
LANGUAGE plpgsql STABLE SET client_min_messages = warning SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    source pgfcm._source;
    model pgfcm._model;
    numbers int[];
BEGIN
    options := pgfcm._checked(options);
    PERFORM pgfcm._require(options.k IS NOT NULL, 'fit_predict needs k',
                           'Give every group the same k; pgfcm.choose_k helps to choose it.');
    PERFORM pgfcm._check_given(keys, features, weights);
    IF features IS NULL OR features = '{}' OR 0 = ALL (weights) THEN
        RETURN NULL;
    END IF;
    options.weight := CASE WHEN weights IS NOT NULL THEN 'weights' END;
    source := pgfcm._given_source(keys, key_type, features, weights);
    BEGIN
        model := (pgfcm._train(source, options, NULL)).model;
    EXCEPTION WHEN null_value_not_allowed THEN  -- no row is usable
        IF options.missing = 'error' THEN
            RAISE;
        END IF;
    END;
    IF model.k IS NULL THEN
        RETURN NULL;
    END IF;
    numbers := CASE WHEN model.k < options.k AND options.centroids IS NOT NULL
                    THEN pgfcm._numbers_among(model, options.k, options.centroids)
                    ELSE ARRAY(SELECT generate_series(1, model.k)) END;
    RETURN pgfcm._placements(model, source, numbers, options.k);
END
$$;
