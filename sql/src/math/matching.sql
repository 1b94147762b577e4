-- The cheapest one-to-one matching (Kuhn and Munkres, by shortest augmenting paths): for each row of a
-- cost matrix with no more rows than columns, its column.
CREATE OR REPLACE FUNCTION pgfcm._match(cost float8[]) RETURNS int[]
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    height CONSTANT int := array_length(cost, 1);
    width CONSTANT int := array_length(cost, 2);
    row_price float8[] := array_fill(0::float8, ARRAY[height]);
    -- Column 0 is where each search starts.
    column_price float8[] := array_fill(0::float8, ARRAY[width + 1], ARRAY[0]);
    taken_by int[] := array_fill(0, ARRAY[width + 1], ARRAY[0]);
    came_from int[] := taken_by;
    slack float8[];
    seen boolean[];
    here int;
    nearest int;
    reduced float8;
    step float8;
BEGIN
    FOR new_row IN 1..height LOOP
        taken_by[0] := new_row;
        here := 0;
        slack := array_fill('Infinity'::float8, ARRAY[width + 1], ARRAY[0]);
        seen := array_fill(false, ARRAY[width + 1], ARRAY[0]);
        WHILE taken_by[here] <> 0 LOOP
            seen[here] := true;
            nearest := 0;
            FOR c IN 1..width LOOP
                CONTINUE WHEN seen[c];
                reduced := cost[taken_by[here]][c] - row_price[taken_by[here]] - column_price[c];
                IF reduced < slack[c] THEN
                    slack[c] := reduced;
                    came_from[c] := here;
                END IF;
                IF nearest = 0 OR slack[c] < slack[nearest] THEN
                    nearest := c;
                END IF;
            END LOOP;
            step := slack[nearest];
            FOR c IN 0..width LOOP
                IF seen[c] THEN
                    row_price[taken_by[c]] := row_price[taken_by[c]] + step;
                    column_price[c] := column_price[c] - step;
                ELSE
                    slack[c] := slack[c] - step;
                END IF;
            END LOOP;
            here := nearest;
        END LOOP;
        WHILE here <> 0 LOOP
            taken_by[here] := taken_by[came_from[here]];
            here := came_from[here];
        END LOOP;
    END LOOP;
    RETURN ARRAY(SELECT c FROM generate_series(1, width) AS c WHERE taken_by[c] > 0 ORDER BY taken_by[c]);
END
$$;
