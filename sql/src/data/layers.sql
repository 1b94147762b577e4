-- Generated queries are stacks of layers. Each is fenced, or the planner would flatten them and compute
-- every shared expression again. OFFSET '0'::int8 is the one fence that leaves a plan parallel.
--
--   nested:   (SELECT x1, x1 * x1 AS xx FROM <below> OFFSET '0'::int8) AS layer
--   lateral:  <below>, LATERAL (SELECT x1 * x1 AS xx OFFSET '0'::int8) AS layer
--
-- Nested layers run on all cores. Lateral ones run on one, but Citus pushes them to its shards, and a
-- condition on a view reaches the table through them.

-- Adds a layer that defines columns, and passes on those to carry besides those that rows keeps.
CREATE OR REPLACE FUNCTION pgfcm._layer(rows pgfcm._rows, define text[], carry text[] = '{}') RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF rows.is_lateral THEN
        -- Without a FROM, Citus admits only immutable functions, which rules out enums and time zones.
        -- Reading a point, which has no hash, from the layer before keeps the planner from caching this layer's
        -- rows in a Memoize node, which never hits and doubles the time.
        rows.sql := format(
            $sql$%s,
LATERAL (SELECT %s, NULL::point AS unhashable FROM (SELECT %s) AS one%s OFFSET '0'::int8) AS layer%s$sql$,
            rows.sql, pgfcm._list(define),
            substring(right(rows.sql, 20000) FROM '::int8\) AS (layer\d+)(?:,[^\n]*)?$') || '.unhashable',
            ' WHERE ' || rows.filter, octet_length(rows.sql));
    ELSE
        IF carry && rows.keep THEN
            carry := ARRAY(SELECT name FROM unnest(carry) AS name WHERE name <> ALL (rows.keep));
        END IF;
        rows.sql := format(E'(SELECT %s\nFROM %s%s OFFSET ''0''::int8) AS layer',
                           pgfcm._list(rows.keep || carry || define), rows.sql, ' WHERE ' || rows.filter);
    END IF;
    rows.filter := NULL;
    RETURN rows;
END
$$;

-- What stands after FROM in the query on top.
CREATE OR REPLACE FUNCTION pgfcm._from(rows pgfcm._rows) RETURNS text
LANGUAGE sql STABLE
RETURN concat((rows).sql, ' WHERE ' || (rows).filter);

-- The columns that hold the features.
CREATE OR REPLACE FUNCTION pgfcm._x_columns(rows pgfcm._rows) RETURNS text[]
LANGUAGE sql STABLE
RETURN CASE (rows).shape WHEN 'columns' THEN (rows).x ELSE '{x}' END;

-- The features as one float8[].
CREATE OR REPLACE FUNCTION pgfcm._x_array(rows pgfcm._rows) RETURNS text
LANGUAGE sql STABLE
RETURN CASE (rows).shape WHEN 'columns' THEN format('ARRAY[%s]', pgfcm._list((rows).x))
                         WHEN 'vector' THEN 'x::real[]::float8[]'
                         ELSE 'x' END;

-- A row's weight, or the given term times it.
CREATE OR REPLACE FUNCTION pgfcm._weighted(rows pgfcm._rows, term text = NULL) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce(term || ' * ' || (rows).weight, term, (rows).weight, '''1''::float8');
