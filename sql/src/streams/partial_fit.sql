-- Going on learning from any table or view.

CREATE OR REPLACE FUNCTION pgfcm._check_pace(batch_size int, half_life float8) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM pgfcm._require(batch_size >= 1, format('batch_size must be at least 1, not %s', batch_size),
                           'The default is 256, and 1 learns row by row.');
    PERFORM pgfcm._require(half_life IS NULL OR half_life BETWEEN 1e-30 AND 1e30,
                           format('half_life_rows must be a positive number, not %s', half_life),
                           'Give the number of rows after which old ones count half, or NULL to forget nothing.');
END
$$;

-- The model with its columns, the weight too, named as a source spells them.
CREATE OR REPLACE FUNCTION pgfcm._adapt_to_learn(model pgfcm._model, source pgfcm._source) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM pgfcm._require(model.covariance IS NOT NULL OR model.clusters[1].bias IS NULL,
                           format('model %L has bounded sizes, which learning online cannot keep', model.name),
                           'Call pgfcm.refit when the rows have changed.');
    model.weight_column := pgfcm._weight_column(source.relation, model.weight_column, 'Cast it in a view.');
    model.features := pgfcm._adapt(model.features, source, model.name);
    RETURN model;
END
$$;

-- The columns that order_by names, as in 'day DESC, "Order No"', and then the key, which settles ties.
CREATE OR REPLACE FUNCTION pgfcm._sort_order(
    source pgfcm._source, order_by text, OUT columns text[], OUT directions text[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF lower(order_by) IN (SELECT lower(name) FROM pgfcm._columns(source.relation)) THEN
        columns := ARRAY[order_by];
    ELSE
        SELECT array_agg(coalesce(replace(parts[1], '""', '"'), parts[2], item[1])), array_agg(upper(parts[3]))
        INTO columns, directions
        FROM regexp_matches(order_by, '(?:"[^"]*"|[^,])+', 'g') AS item,
             regexp_match(item[1], '^\s*(?:"((?:[^"]|"")+)"|(\S+))(?:\s+(asc|desc))?\s*$', 'i') AS parts;
    END IF;
    columns := pgfcm._resolve_columns(source.relation, columns);
    columns := columns || ARRAY(SELECT name FROM unnest(source.key) AS name WHERE (name = ANY (columns)) IS NOT TRUE);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._partial_fit(
    model_name text, relation regclass, order_by text, batch_size int, half_life float8, callers_path text)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    model CONSTANT pgfcm._model := pgfcm._lock_own_model(model_name);
    started CONSTANT timestamptz := clock_timestamp();
    source CONSTANT pgfcm._source := pgfcm._open(relation, NULL, callers_path);
    sort CONSTANT record := pgfcm._sort_order(source, order_by);
    adapted pgfcm._model;
    learning pgfcm._learning;
BEGIN
    PERFORM pgfcm._check_pace(batch_size, half_life);
    adapted := pgfcm._adapt_to_learn(model, source);
    PERFORM pgfcm._check_domain(pgfcm._data_of(adapted, source));
    learning := pgfcm._learn_source(pgfcm._nothing_learnt(pgfcm._clustering_of(model)), adapted, source, sort.columns,
                                    sort.directions, batch_size, half_life);

    PERFORM pgfcm._require_valid_weights(learning.unfit, model.weight_column, learning.unfit_weight);
    IF learning.wild > 0 THEN
        PERFORM pgfcm._require(learning.learnt > 0, pgfcm._blame(adapted, learning.wild_point),
                               'Every row lies far beyond all that the model has seen. Check the units, or refit.');
        RAISE WARNING 'left out % rows that lie far beyond all that model % has seen',
            learning.wild, quote_literal(model_name)
            USING DETAIL = format('The first: %s.', pgfcm._blame(adapted, learning.wild_point)),
                  HINT = 'Correct them if they are wrong. pgfcm.refit learns them if they are not.';
    END IF;
    IF learning.incomplete > 0 AND model.missing = 'error' THEN
        PERFORM pgfcm._refuse_missing(pgfcm._data_of(adapted, source), format('%s rows hold', learning.incomplete));
    ELSIF learning.incomplete > 0.05 * (learning.incomplete + learning.learnt) THEN
        RAISE WARNING 'skipped % of % rows, which have missing values: %',
            learning.incomplete, learning.incomplete + learning.learnt,
            pgfcm._missing_by_column(pgfcm._data_of(adapted, source))
            USING HINT = 'Fill them in with a view, or fit the model with missing => ''mean''.';
    ELSIF learning.incomplete > 0 THEN
        RAISE NOTICE 'skipped % rows with missing values', learning.incomplete;
    END IF;

    PERFORM pgfcm._save_learning(model, learning, started);
    RETURN learning.learnt;
EXCEPTION WHEN numeric_value_out_of_range THEN
    PERFORM pgfcm._refuse_magnitude(source.sql);
    RAISE;
END
$$;
