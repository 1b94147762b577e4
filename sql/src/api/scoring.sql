-- Scoring rows with a model.

CREATE OR REPLACE FUNCTION pgfcm.predict(
    model text, features float8[],
    OUT cluster int, OUT membership float8, OUT memberships float8[], OUT distance float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fitted CONSTANT pgfcm._model := pgfcm._model_named(model);
    d CONSTANT int := cardinality(fitted.features);
    result record;
BEGIN
    IF array_ndims(features) > 1 OR cardinality(features) <> d THEN
        RAISE EXCEPTION 'model % takes % features, not %', quote_literal(model), d, cardinality(features)
            USING ERRCODE = 'array_subscript_error',
                  HINT = format('Give a flat array of: %s.',
                                pgfcm._some(ARRAY(SELECT name FROM unnest(fitted.features))));
    END IF;
    result := pgfcm._predict(fitted, coalesce(features[:], array_fill(NULL::float8, ARRAY[d])));
    cluster := result.cluster;
    membership := result.membership;
    memberships := result.memberships;
    distance := result.distance;
END
$$;
COMMENT ON FUNCTION pgfcm.predict IS 'The cluster and memberships of one point, given in the source''s units';

CREATE OR REPLACE FUNCTION pgfcm.predict_row(
    model text, features jsonb,
    OUT cluster int, OUT membership float8, OUT memberships float8[], OUT distance float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fitted CONSTANT pgfcm._model := pgfcm._model_named(model);
BEGIN
    PERFORM pgfcm._require(jsonb_typeof(features) = 'object', 'features must be a JSON object',
                           'Pass a row, as in to_jsonb(NEW).');
    SELECT p.cluster, p.membership, p.memberships, p.distance INTO cluster, membership, memberships, distance
    FROM pgfcm._predict(fitted, pgfcm._point_from_json(fitted, features)) AS p;
END
$$;
COMMENT ON FUNCTION pgfcm.predict_row IS 'The cluster and memberships of one row, given as JSON by column name';

CREATE OR REPLACE FUNCTION pgfcm.assign(
    model text, source regclass, output text, as_view boolean = false, key text[] = NULL, schema name = NULL,
    replace boolean = false)
RETURNS text
LANGUAGE sql
RETURN pgfcm._assign(model, source, output, as_view, key, schema, replace, current_setting('search_path'),
                     current_schemas(false));
COMMENT ON FUNCTION pgfcm.assign IS
    'Scores the rows of a table or a view into a table or a live view, and returns its name';

CREATE OR REPLACE FUNCTION pgfcm.explain(model text, citus boolean = false) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    fitted CONSTANT pgfcm._model := pgfcm._model_named(model);
BEGIN
    RETURN pgfcm._explain_sums(pgfcm._data_of(fitted, pgfcm._open(pgfcm._source_table(fitted), '{}', NULL)),
                               pgfcm._clustering_of(fitted), CASE WHEN citus THEN 'shards' ELSE 'once' END);
END
$$;
COMMENT ON FUNCTION pgfcm.explain IS
    'The SQL of one pass over a model''s source, for EXPLAIN; with citus, in the form for shards';
