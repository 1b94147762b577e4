-- All measures of a model's quality, in its scaled space.

CREATE OR REPLACE FUNCTION pgfcm._evaluate(
    model_name text, label text, max_rows int, relation regclass, callers_path text)
RETURNS TABLE (metric text, value float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    model CONSTANT pgfcm._model := subject.model;
    data pgfcm._data := subject.data;
    level float8 := 1;
    indices jsonb;
    size int := pgfcm._silhouette_size(model, data, 2e7);
    silhouettes float8[];
    cells float8[];
BEGIN
    PERFORM pgfcm._require_max_rows(max_rows);
    IF label IS NOT NULL THEN
        label := (pgfcm._resolve_columns((data.source).relation, ARRAY[label]))[1];
    END IF;
    IF max_rows IS NOT NULL THEN
        data := pgfcm._counted(model, data);
        level := pgfcm._fair_fraction(model, data, max_rows);
    END IF;
    SELECT jsonb_object_agg(i.metric, i.value) INTO indices FROM pgfcm._indices(model, data, level, 1 / level) AS i;
    data.rows := coalesce(data.rows, (indices ->> 'rows')::float8);
    data.weight := coalesce(data.weight, (indices ->> 'weight')::float8);

    IF model.k > 1 THEN
        IF data.rows > size THEN
            size := size * 0.6;  -- an estimate in any case, so a cheaper one
        END IF;
        silhouettes := pgfcm._silhouettes(model, pgfcm._sampled(model, data, greatest(size, 6 * model.k)), size);
        indices := indices || jsonb_build_object('silhouette', silhouettes[1], 'fuzzy_silhouette', silhouettes[2]);
    END IF;
    IF label IS NOT NULL THEN
        cells := pgfcm._contingency(model, data, level, label);
        indices := indices || jsonb_build_object('accuracy', pgfcm._accuracy(cells))
                           || to_jsonb(pgfcm._agreement(cells));
    END IF;
    RETURN QUERY
    SELECT name, (indices ->> name)::float8
    FROM unnest(ARRAY['objective', 'partition_coefficient', 'partition_entropy', 'xie_beni', 'silhouette',
                      'fuzzy_silhouette', 'davies_bouldin', 'calinski_harabasz', 'log_likelihood', 'bic',
                      'accuracy', 'ari', 'nmi']) AS name
    WHERE indices ->> name IS NOT NULL;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm.evaluate(model text, label text = NULL, max_rows int = NULL, source regclass = NULL)
RETURNS TABLE (metric text, value float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pgfcm._evaluate(model, label, max_rows, source, current_setting('search_path'));
END;
COMMENT ON FUNCTION pgfcm.evaluate IS 'Validity indices of a model and, with a column of known labels, its accuracy';
