-- What is typical of each cluster, in any column of the source.

-- The columns that have a typical value, as features. If wanted is NULL they are the model's own, and then the others
-- that the caller may read and that identify nothing. A short array that the model uses gives its elements.
CREATE OR REPLACE FUNCTION pgfcm._profiled_columns(data pgfcm._data, wanted text[]) RETURNS pgfcm._feature[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    relation CONSTANT regclass := (data.source).relation;
    features CONSTANT pgfcm._feature[] := (data.space).features;
    fitted CONSTANT text[] := pgfcm._column_names(features);
    names CONSTANT text[] := pgfcm._resolve_columns(relation, wanted);
    profiled pgfcm._feature[] := '{}';
    feature pgfcm._feature;
    c record;
BEGIN
    FOR c IN SELECT present.*, used.d FROM pgfcm._columns(relation) AS present
             LEFT JOIN pgfcm._feature_columns(features) AS used USING (name)
             WHERE coalesce(name = ANY (names),
                            name = ANY (fitted)
                            OR has_column_privilege(relation, name, 'SELECT')
                               AND name <> ALL ((data.source).key) AND NOT pgfcm._looks_like_identifier(name))
             ORDER BY array_position(coalesce(names, fitted), name), number
    LOOP
        SELECT c.name, c.name, c.kind, coalesce(profiled[cardinality(profiled)].slot, 0) + 1, NULL::int
        INTO feature.name, feature.column_name, feature.kind, feature.slot, feature.element;
        IF c.kind <> 'vector' AND NOT c.is_array THEN
            profiled := profiled || feature;
        ELSIF c.d IS NOT NULL AND NOT pgfcm._is_embedding(c.kind, c.d, (data.space).metric) THEN
            FOR element IN 1..c.d LOOP
                feature.name := format('%s[%s]', c.name, element);
                feature.element := element;
                profiled := profiled || feature;
            END LOOP;
        ELSIF wanted IS NOT NULL THEN
            RAISE EXCEPTION 'column % is of type %, which has no typical value', c.name, c.type_name
                USING ERRCODE = 'datatype_mismatch', HINT = 'Name columns of numbers, booleans, times, text or enums.';
        END IF;
    END LOOP;
    RETURN profiled;
END
$$;

-- Which of the profiled features is the longitude of a model of places; NULL if none is.
CREATE OR REPLACE FUNCTION pgfcm._profiled_longitude(space pgfcm._space, profiled pgfcm._feature[]) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN (SELECT f.ordinality::int
        FROM unnest(profiled) WITH ORDINALITY AS f, pgfcm._longitude_feature((space).metric, (space).features) AS lon
        WHERE f.column_name = (space).features[lon].column_name
          AND f.element IS NOT DISTINCT FROM (space).features[lon].element);

-- SQL for a row's longitude, counted around its cluster's centroid, and that around the middle of all places.
CREATE OR REPLACE FUNCTION pgfcm._members_longitude_sql(clustering pgfcm._clustering, space pgfcm._space, x text)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    lon CONSTANT int := pgfcm._longitude_feature(space.metric, space.features);
    centers CONSTANT float8[] := ARRAY(
        SELECT pgfcm._longitude_near((pgfcm._globe_place(space.features, centroid))[lon], space.features[lon].mean)
        FROM unnest(clustering.clusters));
BEGIN
    RETURN format('pgfcm._longitude_near(%s, (%s)[cluster])', x, pgfcm._literal(centers));
END
$$;

-- The weight of each value that column l has in cluster j. A category's value is a label, and any other a number.
CREATE OR REPLACE FUNCTION pgfcm._tallies(clustering pgfcm._clustering, data pgfcm._data, profiled pgfcm._feature[])
RETURNS TABLE (j int, l int, number float8, label text, weight float8)
LANGUAGE plpgsql STABLE ROWS 100000 AS $$
DECLARE
    longest_label CONSTANT int := 200;
    rows pgfcm._rows := pgfcm._member_values(clustering, data, profiled);
    lon CONSTANT int := pgfcm._profiled_longitude(data.space, profiled);
    query text;
BEGIN
    IF lon IS NOT NULL THEN
        rows.x[lon] := pgfcm._members_longitude_sql(clustering, data.space, rows.x[lon]);
    END IF;
    SELECT format($sql$
        SELECT cluster, l, number, label, sum(w)
        FROM (SELECT cluster, w, generate_series(1, %s) AS l, pg_catalog.unnest(ARRAY[%s]::float8[]) AS number,
                     pg_catalog.unnest(ARRAY[%s]::text[]) COLLATE "C" AS label
              FROM %s) AS cells
        WHERE %s OR label IS NOT NULL GROUP BY 1, 2, 3, 4$sql$,
        count(*),
        string_agg(CASE kind WHEN 'category' THEN 'NULL' ELSE rows.x[ordinality] END, ', ' ORDER BY ordinality),
        string_agg(CASE kind WHEN 'category' THEN format('left(s%s::text COLLATE "C", %s)', slot, longest_label)
                             ELSE 'NULL' END, ', ' ORDER BY ordinality),
        pgfcm._from(rows), pgfcm._finite_sql('number'))
    INTO query FROM unnest(profiled) WITH ORDINALITY;
    RETURN QUERY
    SELECT * FROM pgfcm._select_rows(data.source, query) AS tally (j int, l int, number float8, label text, w float8);
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._typical_label(label text, share float8, is_flag boolean) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN format(CASE WHEN is_flag THEN '%2$s yes' ELSE '%s (%s)' END, label, pgfcm._share_words(share));
END
$$;

-- The typical value of a column that holds numbers from low to high. A flag is told by its share.
CREATE OR REPLACE FUNCTION pgfcm._typical_number(
    kind text, median float8, mean float8, low float8, high float8, spread float8, is_two_valued boolean,
    is_whole boolean)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_plain CONSTANT boolean := kind IN ('number', 'real');
    high_share CONSTANT float8 := (mean - low) / nullif(high - low, 0);
    is_year CONSTANT boolean := is_plain AND is_whole AND low >= 1700 AND high <= 2200;
BEGIN
    RETURN CASE
        WHEN kind = 'boolean' OR is_plain AND is_two_valued AND (low, high) = (0, 1)
            THEN pgfcm._typical_label('yes', mean, is_flag => true)
        WHEN kind = 'longitude' THEN pgfcm._number_words(pgfcm._wrapped(median, 0, 360), spread)
        WHEN is_year THEN round(median)::text
        WHEN is_plain AND is_two_valued
            THEN pgfcm._typical_label((CASE WHEN high_share > 0.5 THEN high ELSE low END)::text,
                                      0.5 + abs(high_share - 0.5), is_flag => false)
        ELSE pgfcm._value_words(kind, median, spread) END;
END
$$;

-- Sums over sorted tallies give the weighted medians, and PostgreSQL sorts on disk what work_mem does not hold.
-- A deviation compares ranks, so that a few wild values do not decide it.
CREATE OR REPLACE FUNCTION pgfcm._profile(
    model_name text, wanted text[], max_rows int, relation regclass, callers_path text)
RETURNS TABLE (cluster int, column_name text, median float8, mean float8, overall_median float8, typical text,
               overall_mean float8, overall_typical text, deviation float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off AS $$
DECLARE
    most_labels CONSTANT int := 100;  -- unasked, text with more is left out, as is a column that is mostly NULL
    subject CONSTANT record := pgfcm._subject(model_name, relation, callers_path);
    profiled CONSTANT pgfcm._feature[] := pgfcm._profiled_columns(subject.data, wanted);
    asked CONSTANT text[] := CASE WHEN wanted IS NULL THEN pgfcm._column_names(((subject.data).space).features)
                                  ELSE pgfcm._column_names(profiled) END;
    data CONSTANT pgfcm._data := pgfcm._at_most(subject.data, max_rows);
    lon CONSTANT int := pgfcm._profiled_longitude(data.space, profiled);
BEGIN
    IF profiled = '{}' THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH tallies AS MATERIALIZED (
        SELECT *, sum(weight) OVER (PARTITION BY l) AS total,
               sum(weight) OVER (PARTITION BY l, number, label COLLATE "C") AS tied,
               sum(weight) OVER (PARTITION BY l ORDER BY number, label COLLATE "C") AS so_far,
               dense_rank() OVER (PARTITION BY l ORDER BY number, label COLLATE "C") AS place
        FROM pgfcm._tallies(subject.clustering, data, profiled)
    ), overall AS (
        SELECT l, max(place) AS values, max(total) AS total,
               max(place) <= 2 AND bool_and(lower(label) IN ('yes', 'no')) AS is_yes_no,
               min(number) AS low, max(number) AS high,
               bool_and(number = round(number)) AS is_whole, sum(weight / total * number) AS mean,
               min(number) FILTER (WHERE so_far >= total / 2) / 2
                   + min(number) FILTER (WHERE so_far > total / 2) / 2 AS median,
               min(number) FILTER (WHERE so_far >= 0.9 * total) - min(number) FILTER (WHERE so_far >= 0.1 * total)
                   AS spread,
               sqrt(sum(weight / total * ((so_far - tied / 2) / total - 0.5) ^ 2)) AS rank_spread
        FROM tallies GROUP BY l
    ), numbers AS (
        SELECT l, j, sum(weight / own_total * number) AS mean,
               min(number) FILTER (WHERE own_so_far >= own_total / 2) / 2
                   + min(number) FILTER (WHERE own_so_far > own_total / 2) / 2 AS median,
               sum(weight / own_total * (so_far - tied / 2) / total) - 0.5 AS rank_excess
        FROM (SELECT *, sum(weight) OVER (PARTITION BY l, j) AS own_total,
                     sum(weight) OVER (PARTITION BY l, j ORDER BY number) AS own_so_far
              FROM tallies WHERE label IS NULL) AS own
        GROUP BY l, j
    ), labels AS (
        -- The commonest value and its share; but a column of yes and no is a flag, told by its share of yes.
        SELECT l, j, label, abs(flip - share) AS share, abs(flip - overall_share) AS overall_share
        FROM (SELECT DISTINCT ON (l, j) l, j, label, weight / sum(weight) OVER (PARTITION BY l, j) AS share,
                     tied / total AS overall_share
              FROM tallies WHERE label IS NOT NULL ORDER BY l, j, weight DESC, place) AS commonest
        JOIN overall USING (l), CAST(is_yes_no AND lower(label) = 'no' AS int) AS flip
    ), overall_labels AS (
        SELECT l, label, abs((is_yes_no AND lower(label) = 'no')::int - share) AS share
        FROM (SELECT DISTINCT ON (l) l, label, tied / total AS share
              FROM tallies WHERE label IS NOT NULL ORDER BY l, tied DESC, place) AS commonest
        JOIN overall USING (l)
    )
    SELECT j, f.name, pgfcm._wrapped(n.median, 0, f.period), coalesce(pgfcm._wrapped(n.mean, 0, f.period), own.share),
           pgfcm._wrapped(o.median, 0, f.period),
           coalesce(pgfcm._typical_label(own.label, own.share, o.is_yes_no),
                    pgfcm._typical_number(f.kind, n.median, n.mean, o.low, o.high, o.spread, o.values = 2, o.is_whole)),
           coalesce(pgfcm._wrapped(o.mean, 0, f.period), own.overall_share),
           coalesce(pgfcm._typical_label(common.label, common.share, o.is_yes_no),
                    pgfcm._typical_number(f.kind, o.median, o.mean, o.low, o.high, o.spread, o.values = 2, o.is_whole)),
           CASE WHEN o.values = 1 THEN 0 * coalesce(n.rank_excess, own.share)
                WHEN f.kind = 'category' THEN (own.share - own.overall_share)
                                              / nullif(sqrt(own.overall_share * abs(1 - own.overall_share)), 0)
                ELSE n.rank_excess / nullif(o.rank_spread, 0) END
    FROM generate_series(1, pgfcm._k(subject.clustering)) AS j
    CROSS JOIN (SELECT ordinality::int AS l, p.name, p.column_name, CASE ordinality WHEN lon THEN 360 END AS period,
                       CASE ordinality WHEN lon THEN 'longitude' ELSE kind END AS kind
                FROM unnest(profiled) WITH ORDINALITY AS p) AS f
    LEFT JOIN overall AS o USING (l)
    LEFT JOIN overall_labels AS common USING (l)
    LEFT JOIN numbers AS n USING (l, j)
    LEFT JOIN labels AS own USING (l, j)
    WHERE f.column_name = ANY (asked)
       OR o.total >= (SELECT max(total) FROM overall) / 2
          AND (f.kind <> 'category' OR o.values <= least(most_labels, data.rows / 2))
    ORDER BY j, l;
END
$$;
