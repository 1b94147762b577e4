-- The rows that fit no cluster. Memberships cannot tell: those of a far row are merely 1/k.

-- A member's squared distance to its centroid, over the mean of that in its cluster.
CREATE OR REPLACE FUNCTION pgfcm._strangeness_sql(clustering pgfcm._clustering) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    spreads float8[];
BEGIN
    IF NOT pgfcm._is_round(clustering) THEN
        RETURN format('q / %s', pgfcm._literal(pgfcm._d(clustering)::float8));
    END IF;
    -- A cluster of equal rows has no spread of its own, and gets a thousandth of the usual one.
    SELECT array_agg(greatest(own, 1e-6 * usual, 1e-24) ORDER BY j) INTO spreads
    FROM (SELECT j, scatter / nullif(weight, 0) AS own, sum(scatter) OVER () / nullif(sum(weight) OVER (), 0) AS usual
          FROM (SELECT ordinality AS j, weight, (SELECT sum(s) FROM unnest(scatter) AS s) AS scatter
                FROM unnest(clustering.moments) WITH ORDINALITY) AS traces) AS clusters;
    RETURN format('q / (%s)[cluster]', pgfcm._literal(spreads));
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._outliers(model_name text, fraction float8, relation regclass, callers_path text)
RETURNS TABLE (key jsonb, cluster int, score float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    strangeness CONSTANT text := pgfcm._strangeness_sql(subject.clustering);
    data pgfcm._data := subject.data;
BEGIN
    PERFORM pgfcm._require(fraction BETWEEN 0 AND 1,
                           format('fraction must be between 0 and 1, not %s', coalesce(fraction::text, 'NULL')),
                           'The default, 0.01, gives the worst row in a hundred.');
    data.space.weight_column := NULL;  -- a row without weight can be an outlier too
    RETURN QUERY
    SELECT worst.key, worst.j, sqrt(worst.square)
    FROM pgfcm._select_rows(data.source, pgfcm._first_members_sql(
             data, subject.clustering, '{q}', ARRAY[strangeness], '-' || strangeness,
             ceil(fraction::numeric * (pgfcm._count(data)).usable)::bigint))
         AS worst (key jsonb, j int, square float8);
END
$$;
