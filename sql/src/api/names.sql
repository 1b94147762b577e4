-- The names that people give to clusters.

CREATE OR REPLACE FUNCTION pgfcm.name_cluster(model text, cluster int, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named CONSTANT pgfcm._model := pgfcm._lock_model(model);
    given text[] := coalesce(named.names, array_fill(NULL::text, ARRAY[named.k]));
BEGIN
    PERFORM pgfcm._require(cluster BETWEEN 1 AND named.k,
                           format('model %L has no cluster %s', model, coalesce(cluster::text, 'NULL')),
                           format('Its clusters are 1 to %s.', named.k));
    given[cluster] := name;
    UPDATE pgfcm._model SET names = given WHERE id = named.id;
END
$$;
COMMENT ON FUNCTION pgfcm.name_cluster IS 'Gives a cluster a name for pgfcm.names; NULL removes it';

CREATE OR REPLACE VIEW pgfcm.names AS
SELECT model.name AS model, c.cluster, coalesce(model.names[c.cluster], c.summary) AS name
FROM pgfcm._named_models AS model, pgfcm.clusters(model.name) AS c;
COMMENT ON VIEW pgfcm.names IS 'Each cluster''s name, or its summary where none was given';
