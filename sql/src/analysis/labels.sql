-- How well clusters agree with known labels.

-- The weight of each pair of a cluster and a label that occurs, as rows {cluster, the label's number, weight, rows}.
CREATE OR REPLACE FUNCTION pgfcm._contingency(clustering pgfcm._clustering, data pgfcm._data, label text)
RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    value CONSTANT text := (
        SELECT CASE WHEN kind = 'number' AND NOT is_array THEN 's1' ELSE 's1::text COLLATE "C"' END
        FROM pgfcm._columns((data.source).relation) WHERE name = label);
    cells float8[];
BEGIN
    cells := pgfcm._ask(NULL::float8[], data, format($sql$
        SELECT pg_catalog.array_agg(ARRAY[j::float8, number::float8, weight, rows::float8])
        FROM (SELECT *, dense_rank() OVER (ORDER BY label) AS number
              FROM (SELECT cluster AS j, %s AS label, sum(w) AS weight, count(*) AS rows FROM (%s) AS scores
                    WHERE s1 IS NOT NULL GROUP BY 1, 2) AS cells) AS cells
        WHERE number <= 1001$sql$, value, pgfcm._scores_sql(data, clustering, '{cluster,w}', ARRAY[label])));
    IF cells IS NULL THEN
        RAISE EXCEPTION 'the label column % is NULL in every row that the model can use', label
            USING ERRCODE = 'null_value_not_allowed', HINT = 'Name a column of known classes.';
    ELSIF 1001 = ANY (cells[:][2:2]) THEN
        RAISE EXCEPTION 'column % has more than 1000 different values, the limit for labels', label
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Name a column of known classes.';
    END IF;
    RETURN cells;
END
$$;

-- The share of the weight that the best one-to-one matching of clusters and labels gets right.
CREATE OR REPLACE FUNCTION pgfcm._accuracy(cells float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    sizes CONSTANT int[] := (SELECT ARRAY[max(cells[i][1]), max(cells[i][2])] FROM generate_subscripts(cells, 1) AS i);
    short CONSTANT int := CASE WHEN sizes[1] <= sizes[2] THEN 1 ELSE 2 END;  -- this side gives the rows of cost
    cost float8[] := array_fill(0::float8, ARRAY[sizes[short], sizes[3 - short]]);
    total float8 := 0;
BEGIN
    FOR i IN 1..array_length(cells, 1) LOOP
        cost[cells[i][short]::int][cells[i][3 - short]::int] := -cells[i][3];
        total := total + cells[i][3];
    END LOOP;
    RETURN (SELECT -sum(cost[place::int][partner]) / total
            FROM unnest(pgfcm._match(cost)) WITH ORDINALITY AS pair (partner, place));
END
$$;
