-- From a source to the data that a fit works on: choose the features, count the rows, take a sample, choose the units.

-- The options with the columns of log spelt as the features spell them.
CREATE OR REPLACE FUNCTION pgfcm._with_log_resolved(options pgfcm._options, data pgfcm._data) RETURNS pgfcm._options
LANGUAGE plpgsql STABLE AS $$
DECLARE
    features CONSTANT pgfcm._feature[] := (data.space).features;
    numbers CONSTANT text[] := ARRAY(
        SELECT features[l].column_name FROM unnest(pgfcm._measured_features(features)) AS l);
    name text;
BEGIN
    IF NOT pgfcm._is_given(data.source) THEN
        options.log := pgfcm._resolve_columns((data.source).relation, options.log);
    END IF;
    FOREACH name IN ARRAY coalesce(options.log, '{}') LOOP
        PERFORM pgfcm._require(name = ANY (numbers), format('column %s cannot be put on a logarithmic scale', name),
                               format('log takes features that are single numbers: %s.',
                                      coalesce(nullif(pgfcm._some(numbers), ''), 'here there are none')));
    END LOOP;
    RETURN options;
END
$$;

-- Sentences about the transforms of a space, and about the strays that its fences keep out.
CREATE OR REPLACE FUNCTION pgfcm._preparation_note(space pgfcm._space, strays bigint) RETURNS text
LANGUAGE sql STABLE
RETURN nullif(concat_ws(' ',
    'Put ' || nullif(pgfcm._some(pgfcm._transformed_columns(space, 'log')), '') || ' on a logarithmic scale.',
    'Pulled in the long tails of ' || nullif(pgfcm._some(pgfcm._transformed_columns(space, 'asinh')), '') || '.',
    CASE WHEN strays > 0 THEN format(
        'Set aside %s stray %s, far out in %s; strays get the nearest cluster, and pgfcm.outliers lists them.',
        strays, CASE strays WHEN 1 THEN 'row' ELSE 'rows' END,
        pgfcm._some(ARRAY(SELECT (space).features[l].column_name FROM unnest((space).fences)))) END), '');

-- Chooses the transforms, the strays and the units of a counted table. sample goes in raw, which is to say in source
-- units, and comes back in engine units. The columns' shapes are taken from typical, or without one from sample.
CREATE OR REPLACE FUNCTION pgfcm._put_in_units(
    INOUT data pgfcm._data, INOUT sample pgfcm._data, options pgfcm._options, for_ellipsoids boolean,
    typical pgfcm._data, OUT note text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    all_rows CONSTANT bigint := data.rows;
    shapes pgfcm._shape[] := '{}';
    rest record;
BEGIN
    IF pgfcm._is_globe((data.space).metric) THEN
        data.space := pgfcm._globe_space(data.space, sample.points);
        sample := pgfcm._scaled_sample(sample, data.space);
        data := CASE WHEN sample.is_sample THEN data ELSE sample END;
        note := 'Clustered places on the globe, so distances are kilometers.';
        RETURN;
    END IF;
    IF options.scale = 'auto' OR options.log <> '{}' THEN
        shapes := pgfcm._shapes(coalesce(typical, sample));
    END IF;
    data.space.transforms := pgfcm._choose_transforms(shapes, (data.space).features, options);
    sample.space := data.space;
    IF options.scale = 'auto' THEN
        rest := pgfcm._without_strays(data, sample, shapes, coalesce(options.k, 2));
        data := rest.data;
        sample := rest.raw;
    END IF;
    data.space := pgfcm._choose_units(data, sample, options.scale, pgfcm._coarse_features(shapes), for_ellipsoids);
    sample := pgfcm._scaled_sample(sample, data.space);
    data := CASE WHEN sample.is_sample THEN data ELSE sample END;
    note := pgfcm._preparation_note(data.space, all_rows - data.rows);
END
$$;

-- A raw sample that depends on neither the seed nor k, so that the preparation does not. NULL if the given one will do.
CREATE OR REPLACE FUNCTION pgfcm._typical_sample(data pgfcm._data, given_size int) RETURNS pgfcm._data
LANGUAGE plpgsql STABLE AS $$
DECLARE
    size CONSTANT int := pgfcm._sample_size(1, cardinality((data.space).features));
BEGIN
    IF data.rows <= size
       OR data.seed = 0 AND given_size = size
       OR pgfcm._measured_features((data.space).features) = '{}'
    THEN
        RETURN NULL;
    END IF;
    data.seed := 0;
    RETURN pgfcm._raw_sample(data, size);
END
$$;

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
    counts pgfcm._counts;
    sparse text[] := '{}';
    counted record;
    size int;
    scaled record;
BEGIN
    IF pgfcm._is_given(source) THEN
        space.features := pgfcm._given_features(source);
        space.weight_column := options.weight;
    ELSE
        SELECT * INTO used, note FROM pgfcm._choose_columns(source, options, sparse => '{}');
        space.features := pgfcm._features_of(source, used);
        space.weight_column := pgfcm._weight_column(source.relation, options.weight, 'Name a column of numbers.');
    END IF;
    IF for_ellipsoids AND options.covariance = 'full' THEN
        PERFORM pgfcm._require_within('features for full covariances', cardinality(space.features), 64,
                                      'Use covariance => ''diagonal'', or fewer features.');
    END IF;
    space.missing := options.missing;
    space.unit := 1;

    data := pgfcm._table_data(source, space, options.seed, tolerance);
    counts := pgfcm._count(data);
    IF options.columns IS NULL AND options.missing = 'skip' AND NOT pgfcm._is_given(source) THEN
        sparse := pgfcm._sparse_columns(data, counts);
    END IF;
    IF sparse <> '{}' THEN
        SELECT * INTO used, note FROM pgfcm._choose_columns(source, options, sparse);
        space.features := pgfcm._features_of(source, used);
        data := pgfcm._table_data(source, space, options.seed, tolerance);
        counts := pgfcm._count(data);
    END IF;
    counted := pgfcm._count_to_fit(data, counts);
    data := counted.data;
    data.started := started;

    size := pgfcm._sample_size(k, cardinality(space.features));
    raw := pgfcm._raw_sample(data, size);
    data.space.metric := pgfcm._choose_metric(options, raw, for_ellipsoids);
    PERFORM pgfcm._check_domain(data);
    scaled := pgfcm._put_in_units(data, raw, pgfcm._with_log_resolved(options, data), for_ellipsoids,
                                  CASE options.scale WHEN 'auto' THEN pgfcm._typical_sample(data, size) END);
    data := scaled.data;
    sample := scaled.sample;
    note := concat_ws(' ', note, counted.note, scaled.note,
                      CASE WHEN options.metric IS NULL THEN pgfcm._flat_places_note(space.features, raw.points) END);
    PERFORM pgfcm._tell_progress(started, started, format('counted and sampled %s rows', data.rows));
END
$$;
