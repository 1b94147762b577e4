-- A shortcut for K-means with many clusters in few dimensions, whether or not they lie apart. A tree of comparisons
-- finds a row's cell, in which only a few centroids can be the nearest (the filtering of Kanungo and others).

-- The tree for the box from low to high, which holds the members' centroids. The candidates are those that can be
-- nearest somewhere in the box around it.
--
--   CASE WHEN x1 < '0.4'::float8 THEN least(<choice 1>, <choice 2>) ELSE least(<choice 2>, <choice 3>) END
CREATE OR REPLACE FUNCTION pgfcm._cell_tree(
    x text[], choices text[], centroids float8[], members int[], candidates int[], low float8[], high float8[])
RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    split CONSTANT record := pgfcm._split(centroids, members);
    own CONSTANT int := members[(cardinality(members) + 1) / 2];
    rivals int[] := '{}';
    j int;
    corner float8;
    advantage float8;
    middle float8[];
    left_tree text;
BEGIN
    -- A candidate drops out if a member beats it even in the corner that favors it most.
    FOREACH j IN ARRAY candidates LOOP
        advantage := 0;
        FOR l IN 1..cardinality(x) LOOP
            corner := CASE WHEN centroids[j][l] > centroids[own][l] THEN high[l] ELSE low[l] END;
            advantage := advantage + (corner - centroids[own][l]) ^ 2 * (1 + 1e-6) - (corner - centroids[j][l]) ^ 2;
        END LOOP;
        IF advantage >= 0 THEN
            rivals := rivals || j;
        END IF;
    END LOOP;
    IF split.below IS NULL OR split.above IS NULL THEN
        RETURN format('least(%s)', pgfcm._list(ARRAY(SELECT choices[rival] FROM unnest(rivals) AS rival)));
    END IF;

    middle := high;
    middle[split.axis] := split.cut;
    left_tree := pgfcm._cell_tree(x, choices, centroids, split.below, rivals, low, middle);
    low[split.axis] := split.cut;
    RETURN format('CASE WHEN %s < %s THEN %s ELSE %s END', x[split.axis], pgfcm._literal(split.cut), left_tree,
                  pgfcm._cell_tree(x, choices, centroids, split.above, rivals, low, high));
END
$$;

-- The layers up to j and best. A row outside the box that the tree covers gets all its distances.
CREATE OR REPLACE FUNCTION pgfcm._nearest_by_cell(rows pgfcm._rows, clusters pgfcm._cluster[], distances text[])
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    margin CONSTANT float8 := 0.05;  -- of the box around the centroids, on each side
    everyone CONSTANT int[] := ARRAY(SELECT generate_series(1, cardinality(clusters)));
    choices CONSTANT text[] := pgfcm._numbered(distances);
    low float8[];
    high float8[];
    inside text;
BEGIN
    SELECT array_agg(bottom ORDER BY l), array_agg(top ORDER BY l),
           string_agg(format('%s BETWEEN %s AND %s', rows.x[l], pgfcm._literal(bottom), pgfcm._literal(top)), ' AND ')
    INTO low, high, inside
    FROM (SELECT l, min(c) - (max(c) - min(c)) * margin AS bottom, max(c) + (max(c) - min(c)) * margin AS top
          FROM unnest(clusters), unnest(centroid) WITH ORDINALITY AS coordinate (c, l) GROUP BY l) AS box;
    rows := pgfcm._layer(rows, ARRAY[format(
        'CASE WHEN %s THEN %s ELSE least(%s) END AS found', inside,
        pgfcm._cell_tree(rows.x, choices, (SELECT array_agg(centroid) FROM unnest(clusters)), everyone, everyone,
                         low, high),
        pgfcm._list(choices))]);
    RETURN pgfcm._winner_layer(rows, 'found[1]', 'found[2]::int');
END
$$;
