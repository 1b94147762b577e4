-- How well two partitions agree. A cell is {its part in one, its part in the other, weight, rows}.

-- The adjusted Rand index, and the mutual information over the mean of the two entropies.
CREATE OR REPLACE FUNCTION pgfcm._agreement(cells float8[], OUT ari float8, OUT nmi float8)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    WITH cell AS (
        SELECT cells[i][1] AS j, cells[i][2] AS label, cells[i][3] / sum(cells[i][3]) OVER () AS share,
               greatest(sum(cells[i][3]) OVER (), sum(cells[i][4]) OVER ()) AS n
        FROM generate_subscripts(cells, 1) AS i
    ), part AS (
        SELECT GROUPING(j, label) AS side, sum(share) AS share, min(n) AS n
        FROM cell GROUP BY GROUPING SETS ((j, label), (j), (label))
    ), side AS (
        -- The chance that two rows are together, and the entropy. Side 0 is both partitions, 1 the first, 2 the second.
        SELECT side, sum(share * (share * n - 1) / nullif(n - 1, 0)) AS together, -sum(share * ln(share)) AS entropy
        FROM part GROUP BY side
    ), figures AS (
        SELECT array_agg(together ORDER BY side) AS t, array_agg(entropy ORDER BY side) AS h FROM side
    )
    SELECT CASE WHEN abs((t[2] + t[3]) / 2 - t[2] * t[3]) > 1e-14
                THEN (t[1] - t[2] * t[3]) / ((t[2] + t[3]) / 2 - t[2] * t[3]) ELSE 1 END,
           CASE WHEN h[2] + h[3] > 1e-14 THEN greatest(2 - 2 * h[1] / (h[2] + h[3]), 0) ELSE 1 END
    FROM figures;
END;
