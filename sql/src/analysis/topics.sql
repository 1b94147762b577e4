-- The words that set each cluster's texts apart.

-- The weight and the number of each cluster's texts that have a word. Every text also counts under the word ''.
CREATE OR REPLACE FUNCTION pgfcm._word_counts(
    clustering pgfcm._clustering, data pgfcm._data, text_column text, config regconfig)
RETURNS TABLE (j int, word text, weight float8, texts bigint)
LANGUAGE plpgsql STABLE ROWS 10000 AS $$
DECLARE
    longest_word CONSTANT int := 60;
    query CONSTANT text := format($sql$
        SELECT cluster, word, sum(w), count(*)
        FROM (%s) AS scores,
             LATERAL (SELECT lower(token) FROM ts_parse(%L::oid, s1::text) WHERE length(token) <= %s AND token <> ' '
                      UNION SELECT '') AS words (word)
        WHERE s1 IS NOT NULL GROUP BY 1, 2$sql$,
        pgfcm._scores_sql(data, clustering, '{cluster,w}', ARRAY[text_column]),
        (SELECT cfgparser FROM pg_ts_config WHERE oid = config), longest_word);
BEGIN
    RETURN QUERY
    SELECT * FROM pgfcm._select_rows(data.source, query) AS counts (j int, word text, weight float8, texts bigint);
END
$$;

-- Words with one stem count together, and the cluster's commonest of them stands for all. A stem's score is its part
-- of the Kullback-Leibler divergence from the other clusters' texts, so it must be both common here and rare there.
CREATE OR REPLACE FUNCTION pgfcm._topics(
    model_name text, text_column text, n int, config regconfig, max_rows int, relation regclass, callers_path text)
RETURNS TABLE (cluster int, terms text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    rare CONSTANT float8 := 0.005;  -- of the texts; being rarer than this elsewhere gains a word little
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    data pgfcm._data := subject.data;
BEGIN
    text_column := (pgfcm._resolve_columns((data.source).relation, ARRAY[text_column]))[1];
    PERFORM pgfcm._require(
        EXISTS (SELECT FROM pgfcm._columns((data.source).relation) WHERE name = text_column AND kind = 'category'),
        format('column %s does not hold text', text_column), 'Name the column of the texts.');
    PERFORM pgfcm._require(config IS NOT NULL, 'config cannot be NULL', 'Name the texts'' language, or ''simple''.');
    PERFORM pgfcm._require_count(n, 'words');
    data := pgfcm._at_most(data, max_rows);
    RETURN QUERY
    WITH counts AS MATERIALIZED (
        SELECT * FROM pgfcm._word_counts(subject.clustering, data, text_column, config)
    ), sizes AS (
        SELECT j, weight AS size, sum(weight) OVER () - weight AS others, texts AS members FROM counts WHERE word = ''
    ), stems AS MATERIALIZED (
        -- A stop word has no lexeme, and the parser gives the parts of a compound as words too.
        SELECT word, lexemes[1] AS stem
        FROM (SELECT DISTINCT word FROM counts WHERE word !~ '^[-+.,0-9]*$') AS words,
             tsvector_to_array(to_tsvector(config, word)) AS lexemes
        WHERE cardinality(lexemes) = 1
    ), stemmed AS (
        SELECT j, (array_agg(word ORDER BY weight DESC, word COLLATE "C"))[1] AS word, sum(texts) AS texts,
               sum(weight) AS here, sum(sum(weight)) OVER (PARTITION BY stem) - sum(weight) AS elsewhere
        FROM counts JOIN stems USING (word) GROUP BY stem, j
    ), ranked AS (
        SELECT j, word,
               row_number() OVER (
                   PARTITION BY j ORDER BY (p * ln((p + rare) / (q + rare)))::real DESC, word COLLATE "C") AS place
        FROM stemmed JOIN sizes USING (j),
             LATERAL (SELECT here / size, coalesce(elsewhere / nullif(others, 0), 0)) AS shares (p, q)
        WHERE p > q AND texts >= least(members, 2)
    )
    SELECT j, coalesce(array_agg(word ORDER BY place) FILTER (WHERE word IS NOT NULL), '{}')
    FROM generate_series(1, pgfcm._k(subject.clustering)) AS j
    LEFT JOIN (SELECT * FROM ranked WHERE place <= n) AS best USING (j)
    GROUP BY j ORDER BY j;
END
$$;
