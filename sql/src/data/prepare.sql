-- From a source to the data that a fit works on: choose the features, count the rows, take a sample, choose the units.

-- The options are checked, and k is the most clusters that the sample has to suit. If the sample holds every row, it is
-- the data too. The note is a few sentences about what was used and left out. raw is the sample in source units.
CREATE OR REPLACE FUNCTION pgfcm._prepare(
    source pgfcm._source, options pgfcm._options, k int, tolerance float8, for_ellipsoids boolean,
    OUT data pgfcm._data, OUT sample pgfcm._data, OUT note text, OUT raw pgfcm._data)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    started CONSTANT timestamptz := clock_timestamp();
    used text[];
    space pgfcm._space;
    counted record;
BEGIN
    IF pgfcm._is_given(source) THEN
        space.features := pgfcm._given_features(source);
        space.weight_column := options.weight;
    ELSE
        SELECT * INTO used, note FROM pgfcm._choose_columns(source, options);
        space.features := pgfcm._features_of(source, used);
        space.weight_column := pgfcm._weight_column(source.relation, options.weight, 'Name a column of numbers.');
    END IF;
    IF for_ellipsoids AND options.covariance = 'full' THEN
        PERFORM pgfcm._require_within('features for full covariances', cardinality(space.features), 64,
                                      'Use covariance => ''diagonal'', or fewer features.');
    END IF;
    space.metric := options.metric;
    space.missing := options.missing;
    space.unit := 1;

    counted := pgfcm._count_to_fit(pgfcm._table_data(source, space, options.seed, tolerance));
    data := counted.data;
    data.started := started;
    note := concat_ws(' ', note, counted.note);

    sample := pgfcm._raw_sample(data, pgfcm._sample_size(k, cardinality(space.features)));
    raw := sample;
    data.space := pgfcm._choose_units(data, sample, options.scale, for_ellipsoids);
    sample := pgfcm._scaled_sample(sample, data.space);
    data := CASE WHEN sample.is_sample THEN data ELSE sample END;
    PERFORM pgfcm._tell_progress(started, started, format('counted and sampled %s rows', data.rows));
END
$$;
