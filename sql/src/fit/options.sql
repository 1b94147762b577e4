-- Checking the options, and the rules for names.

-- The options with their defaults in place of NULL.
CREATE OR REPLACE FUNCTION pgfcm._checked(options pgfcm._options) RETURNS pgfcm._options
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rules pgfcm._algorithm;
    largest_m float8;
BEGIN
    options.algorithm := coalesce(options.algorithm, 'fcm');
    options.eps := coalesce(options.eps, 1e-4);
    options.max_iter := coalesce(options.max_iter, 300);
    options.scale := coalesce(options.scale, 'auto');
    options.missing := coalesce(options.missing, 'skip');
    options.covariance := coalesce(options.covariance, 'full');
    options.init := coalesce(options.init, 'auto');
    options.seed := coalesce(options.seed, 0);
    options.method := coalesce(options.method, 'auto');
    options.store := coalesce(options.store, 'all');
    options.k := coalesce(options.k, array_length(options.centroids, 1));
    options.k_min := coalesce(options.k_min, 2);
    options.k_max := coalesce(options.k_max, 10);

    PERFORM pgfcm._require_choice('algorithm', options.algorithm, pgfcm._algorithms());
    PERFORM pgfcm._require_choice('scale', options.scale, '{auto,none,standard,scalars,minmax}');
    PERFORM pgfcm._require_choice('missing', options.missing, '{skip,mean,error}');
    PERFORM pgfcm._require_choice('metric', coalesce(options.metric, 'euclidean'), pgfcm._metrics());
    PERFORM pgfcm._require_choice('covariance', options.covariance, '{full,diagonal}');
    PERFORM pgfcm._require_choice('init', options.init, '{auto,kmeans++,random,first}');
    PERFORM pgfcm._require_choice('method', options.method, '{auto,exact}');
    PERFORM pgfcm._require_choice('store', options.store, '{all,top,none}');

    PERFORM pgfcm._require(coalesce(options.k, 1) >= 1, format('k must be at least 1, not %s', options.k),
                           'Use k from 1 to 1000, or leave it out to have it chosen.');
    PERFORM pgfcm._require_within('clusters', options.k, 1000,
                                  'Cluster in two stages: first coarsely, then each cluster.');
    PERFORM pgfcm._require_k_range(options.k_min, options.k_max);
    PERFORM pgfcm._require(options.eps >= 0 AND options.eps < 'Infinity',
                           format('eps must be a number of at least 0, not %s', options.eps), 'The default is 0.0001.');
    PERFORM pgfcm._require(options.max_iter >= 1, format('max_iter must be at least 1, not %s', options.max_iter),
                           'The default is 300.');

    PERFORM pgfcm._check_sizes(options);
    rules := pgfcm._rules(options.algorithm);
    PERFORM pgfcm._require(pgfcm._is_spherical(options.metric) IS NOT TRUE OR NOT rules.ellipsoidal,
                           format('algorithm %s does not take the %s metric', options.algorithm, options.metric),
                           'Use it with fcm or kmeans.');
    IF options.m IS NOT NULL THEN
        PERFORM pgfcm._require(rules.default_m IS NOT NULL, format('algorithm %s takes no m', options.algorithm),
                               'Leave m out, or choose a fuzzy algorithm such as fcm.');
        PERFORM pgfcm._require(
            options.m > 1 AND options.m < 'Infinity',
            format('m must be a number greater than 1, not %s', options.m),
            CASE options.m WHEN 1 THEN 'For crisp clusters, use pgfcm.kmeans.'
                 ELSE 'Use an m such as 2, or leave it out.' END);
        largest_m := 90 / log(greatest(coalesce(options.k, options.k_max), 2));  -- (1 / k)^m is then 1e-90
        PERFORM pgfcm._require(options.m <= largest_m,
                               format('m = %s is too large: the weights u^m would underflow', options.m),
                               format('Use m <= %s.', floor(largest_m)));
    END IF;
    RETURN options;
END
$$;

-- Whether the fit is free to search for a good start.
CREATE OR REPLACE FUNCTION pgfcm._starts_freely(options pgfcm._options) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (options).init = 'auto' AND (options).centroids IS NULL;

-- <source>_<algorithm>, within the 63 bytes of a name.
CREATE OR REPLACE FUNCTION pgfcm._default_name(source regclass, algorithm text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    stem text := pgfcm._name_of(source);
BEGIN
    WHILE octet_length(stem) + 1 + octet_length(algorithm) > 63 LOOP
        stem := left(stem, -1);
    END LOOP;
    RETURN format('%s_%s', stem, algorithm);
END
$$;

-- The options with what a model's first fit has chosen, so that a refit does not choose again.
CREATE OR REPLACE FUNCTION pgfcm._keep_choices(options pgfcm._options, model pgfcm._model) RETURNS pgfcm._options
LANGUAGE plpgsql STABLE AS $$
BEGIN
    options.k := model.k;
    options.metric := model.metric;
    options.columns := pgfcm._column_names(model.features);
    options.exclude := NULL;
    options.log := pgfcm._transformed_columns(pgfcm._space_of(model), 'log');
    options.asinh := pgfcm._transformed_columns(pgfcm._space_of(model), 'asinh');
    IF model.transforms IS NULL AND options.scale = 'auto' THEN
        options.scale := 'scalars';  -- what that meant when 0.1.0 fitted the model
    END IF;
    RETURN options;
END
$$;

-- Whether fitting with these options is a refit of the earlier model. Saying the name, the schema or the usual metric
-- changes nothing, and the range for k matters only through the k that it gives.
CREATE OR REPLACE FUNCTION pgfcm._is_refit(
    earlier pgfcm._model, source regclass, options pgfcm._options, result_schema text)
RETURNS boolean
LANGUAGE sql STABLE
RETURN pgfcm._has_source(earlier, source) AND (earlier).result_schema IS NOT DISTINCT FROM result_schema
   AND '{"metric": "euclidean"}' || jsonb_strip_nulls((earlier).options) - '{name,schema,k_min,k_max}'::text[]
       = '{"metric": "euclidean"}' || jsonb_strip_nulls(to_jsonb(options)) - '{name,schema,k_min,k_max}'::text[];

CREATE OR REPLACE FUNCTION pgfcm._check_replaceable(earlier pgfcm._model, source regclass, is_refit boolean)
RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    result CONSTANT regclass := pgfcm._result_table(earlier);
    reason CONSTANT text := CASE
        WHEN earlier.learnt > 0 THEN 'has learnt online'
        WHEN is_refit THEN NULL
        WHEN NOT pgfcm._has_source(earlier, source) THEN 'comes from another source'
        WHEN earlier.options ->> 'name' IS NOT NULL THEN 'was named explicitly and fitted with other options'
        WHEN earlier.readers <> '{}' OR EXISTS (
            SELECT FROM pg_class, aclexplode(relacl) AS acl
            WHERE oid = result AND acl.grantee <> relowner AND NOT EXISTS (
                SELECT FROM pg_default_acl, aclexplode(defaclacl) AS usual
                WHERE defaclrole = relowner AND usual.grantee = acl.grantee))
            THEN 'is granted to others and was fitted with other options'
        WHEN pgfcm._dependent_views(result) <> '{}'
            THEN 'has views on its result and was fitted with other options' END;
BEGIN
    IF reason IS NOT NULL THEN
        RAISE EXCEPTION 'model % already exists, and %', quote_literal(earlier.name), reason
            USING ERRCODE = 'duplicate_object', HINT = 'Call pgfcm.fit with another name, or with replace => true.';
    END IF;
END
$$;
