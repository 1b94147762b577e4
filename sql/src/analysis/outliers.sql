-- The rows that fit no cluster. Memberships cannot tell: those of a far row are merely 1/k.

-- A member's squared distance to its centroid, over the mean of that in its cluster.
CREATE OR REPLACE FUNCTION pgfcm._strangeness_sql(model pgfcm._model) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    spreads float8[];
BEGIN
    IF model.covariance IS NOT NULL THEN
        RETURN format('qs[j] / %s', pgfcm._literal(cardinality(model.features)::float8));
    END IF;
    -- A cluster of equal rows has no spread of its own, and gets a thousandth of the usual one.
    SELECT array_agg(greatest(own, 1e-6 * usual, 1e-24) ORDER BY j) INTO spreads
    FROM (SELECT j, scatter / nullif(weight, 0) AS own, sum(scatter) OVER () / nullif(sum(weight) OVER (), 0) AS usual
          FROM (SELECT ordinality AS j, weight, (SELECT sum(s) FROM unnest(scatter) AS s) AS scatter
                FROM unnest(model.moments) WITH ORDINALITY) AS traces) AS clusters;
    RETURN format('best / (%s)[j]', pgfcm._literal(spreads));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._outliers(model_name text, fraction float8, relation regclass, callers_path text)
RETURNS TABLE (key jsonb, cluster int, score float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    data CONSTANT pgfcm._data := subject.data;
    copied CONSTANT text[] := pgfcm._identifying_columns(data.source);
    model pgfcm._model := pgfcm._crisp(subject.model);
    rows pgfcm._rows;
BEGIN
    PERFORM pgfcm._require(fraction BETWEEN 0 AND 1,
                           format('fraction must be between 0 and 1, not %s', coalesce(fraction::text, 'NULL')),
                           'The default, 0.01, gives the worst row in a hundred.');
    model.weight_column := NULL;
    rows := pgfcm._members(model, data, 1, copied, false);
    RETURN QUERY
    SELECT worst.key, worst.j, sqrt(worst.strangeness)
    FROM pgfcm._first_members(data.source, rows, copied, ARRAY[pgfcm._strangeness_sql(model)],
                              '-' || pgfcm._strangeness_sql(model),
                              ceil(fraction::numeric * (pgfcm._count(model, data))[1]::numeric)::bigint)
         AS worst (key jsonb, j int, strangeness float8);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm.outliers(model text, fraction float8 = 0.01, source regclass = NULL)
RETURNS TABLE (key jsonb, cluster int, score float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._outliers(model, fraction, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.outliers IS 'The rows farthest from their cluster, in units of its own spread; worst first';
