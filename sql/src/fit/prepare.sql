-- From a source to a model without clusters, and the data to fit it on. The options are checked and have a k:
-- the largest that will be tried. The report is a few sentences about what was used and left out.
CREATE OR REPLACE FUNCTION pgfcm._prepare(
    source pgfcm._source, options pgfcm._options, OUT model pgfcm._model, OUT data pgfcm._data, OUT report text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    choice CONSTANT record := pgfcm._choose_columns(source, options);
    census record;
    rows pgfcm._rows;
BEGIN
    model.features := pgfcm._features_of(source, choice.used);
    model := pgfcm._with_algorithm(model, options.algorithm, options.covariance);
    IF model.covariance = 'full' THEN
        PERFORM pgfcm._require_within('features for full covariances', cardinality(model.features), 64,
                                      'Use covariance => ''diagonal'', or fewer features.');
    END IF;
    model.weight_column := pgfcm._weight_column(source.relation, options.weight, 'Name a column of numbers.');
    model.k := options.k;
    model.m := coalesce(options.m, model.m);
    model.metric := options.metric;
    model.missing := options.missing;
    model.unit := 1;
    model.key := source.key;
    model.history := '{}';
    model.options := to_jsonb(options);
    model.fitted_at := clock_timestamp();

    census := pgfcm._census(model, source);
    data := census.data;
    data.seed := options.seed;
    data := pgfcm._take_sample(model, data);
    model := pgfcm._choose_units(model, data, options.scale);
    model.n := data.rows;
    model.weight := data.weight;
    report := concat_ws(' ', choice.report, census.report);

    IF model.metric = 'cosine' OR pgfcm._shape(model, data.vector_schema, 0) <> 'vector' THEN
        rows := pgfcm._scale(pgfcm._read_sample(cardinality(model.features)), model);
        data.sample := pgfcm._select(NULL::pgfcm._row[], NULL,
            pgfcm._draw_sql(rows, pgfcm._x_array(rows), cardinality(data.sample), data.seed), data.sample);
    END IF;
END
$$;
