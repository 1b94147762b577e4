-- All measures of a model's quality, in its scaled space.

CREATE OR REPLACE FUNCTION pgfcm._evaluate(
    model_name text, label text, max_rows int, relation regclass, callers_path text)
RETURNS TABLE (metric text, value float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    clustering CONSTANT pgfcm._clustering := subject.clustering;
    data pgfcm._data := subject.data;
    part pgfcm._data := data;
    size int := pgfcm._silhouette_size(data, terms => 2e7);
    indices jsonb;
    silhouettes float8[];
    cells float8[];
BEGIN
    PERFORM pgfcm._require_max_rows(max_rows);
    IF label IS NOT NULL THEN
        label := (pgfcm._resolve_columns((data.source).relation, ARRAY[label]))[1];
    END IF;
    IF max_rows IS NOT NULL THEN
        data := pgfcm._counted(data);
        part := pgfcm._fair_part(data, max_rows);
    END IF;
    SELECT jsonb_object_agg(i.metric, i.value) INTO indices FROM pgfcm._indices(clustering, part) AS i;
    IF max_rows IS NULL THEN
        data.rows := (indices ->> 'rows')::float8;
        data.weight := (indices ->> 'weight')::float8;
    END IF;

    IF pgfcm._k(clustering) > 1 THEN
        IF data.rows > size THEN
            size := size * 0.6;  -- an estimate in any case, so a cheaper one
        END IF;
        silhouettes := pgfcm._silhouettes(
            clustering, pgfcm._sampled(data, greatest(size, 6 * pgfcm._k(clustering))), size);
        indices := indices || jsonb_build_object('silhouette', silhouettes[1], 'fuzzy_silhouette', silhouettes[2]);
    END IF;
    IF label IS NOT NULL THEN
        cells := pgfcm._contingency(clustering, part, label);
        indices := indices || jsonb_build_object('accuracy', pgfcm._accuracy(cells))
                           || to_jsonb(pgfcm._agreement(cells));
    END IF;
    PERFORM pgfcm._release_prepared();
    RETURN QUERY
    SELECT name, (indices ->> name)::float8
    FROM unnest(ARRAY['objective', 'partition_coefficient', 'partition_entropy', 'xie_beni', 'silhouette',
                      'fuzzy_silhouette', 'davies_bouldin', 'calinski_harabasz', 'log_likelihood', 'bic',
                      'accuracy', 'ari', 'nmi']) AS name
    WHERE indices ->> name IS NOT NULL;
END
$$;
