-- Generated queries are stacks of layers. Each is fenced, or the planner would flatten them and compute
-- every shared expression again. OFFSET '0'::int8 is the one fence that leaves a plan parallel.
--
--   nested:   (SELECT x1, x1 * x1 AS xx FROM <below> OFFSET '0'::int8) AS layer
--   lateral:  <below>, LATERAL (SELECT x1 * x1 AS xx OFFSET '0'::int8) AS layer1
--
-- Nested layers run on all cores. Lateral ones run on one, but Citus pushes them to its shards, and a
-- condition on a view reaches the table through them.

CREATE OR REPLACE FUNCTION pgfcm._fenced_end() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN ' OFFSET ''0''::int8) AS layer';

-- The bottom of a stack.
CREATE OR REPLACE FUNCTION pgfcm._rows_from(sql text, is_lateral boolean = false) RETURNS pgfcm._rows
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    rows pgfcm._rows;
BEGIN
    rows.sql := sql;
    rows.keep := '{}';
    rows.is_lateral := is_lateral;
    rows.depth := 0;
    RETURN rows;
END
$$;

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
            rows.sql, pgfcm._list(define), 'layer' || nullif(rows.depth, 0) || '.unhashable',
            ' WHERE ' || rows.filter, rows.depth + 1);
        rows.depth := rows.depth + 1;
    ELSE
        IF carry && rows.keep THEN
            carry := ARRAY(SELECT name FROM unnest(carry) AS name WHERE name <> ALL (rows.keep));
        END IF;
        rows.sql := format(E'(SELECT %s\nFROM %s%s%s', pgfcm._list(rows.keep || carry || define), rows.sql,
                           ' WHERE ' || rows.filter, pgfcm._fenced_end());
    END IF;
    rows.filter := NULL;
    RETURN rows;
END
$$;

-- The same for one column that every further layer passes on.
CREATE OR REPLACE FUNCTION pgfcm._kept_layer(rows pgfcm._rows, name text, expression text, carry text[] = '{}')
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    rows := pgfcm._layer(rows, ARRAY[expression || ' AS ' || name], carry);
    rows.keep := rows.keep || name;
    RETURN rows;
END
$$;

-- Lets the planner merge the top layer into the next, which saves about 40 ns a row. The next may read each of its new
-- columns only once.
CREATE OR REPLACE FUNCTION pgfcm._unfenced(rows pgfcm._rows) RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fence CONSTANT text := pgfcm._fenced_end();
BEGIN
    IF rows.filter IS NULL AND right(rows.sql, length(fence)) = fence THEN
        rows.sql := left(rows.sql, -length(fence)) || ') AS layer';
    END IF;
    RETURN rows;
END
$$;

-- Says where the d features now are: in the columns name1, name2, ..., or in one array of that name.
CREATE OR REPLACE FUNCTION pgfcm._features_in(rows pgfcm._rows, name text, d int, as_columns boolean)
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    rows.x := pgfcm._each(name || CASE WHEN as_columns THEN '%s' ELSE '[%s]' END, d);
    rows.x_columns := CASE WHEN as_columns THEN rows.x ELSE ARRAY[name] END;
    rows.x_array := CASE WHEN as_columns THEN format('ARRAY[%s]', pgfcm._list(rows.x)) ELSE name END;
    rows.is_complete := CASE WHEN as_columns THEN pgfcm._finite_sql(pgfcm._sum(rows.x))
                             ELSE pgfcm._within_sql(name, 'Infinity') END;
    RETURN rows;
END
$$;

-- Adds a layer that computes the features anew, and any extra columns.
CREATE OR REPLACE FUNCTION pgfcm._feature_layer(
    rows pgfcm._rows, name text, terms text[], as_columns boolean, extra text[] = '{}')
RETURNS pgfcm._rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    rows := pgfcm._layer(rows, CASE WHEN as_columns THEN pgfcm._each('%s AS ' || name || '%s', terms)
                                    ELSE ARRAY[format('ARRAY[%s] AS %s', pgfcm._list(terms), name)] END || extra);
    RETURN pgfcm._features_in(rows, name, cardinality(terms), as_columns);
END
$$;

-- What stands after FROM in the query on top.
CREATE OR REPLACE FUNCTION pgfcm._from(rows pgfcm._rows) RETURNS text
LANGUAGE sql STABLE
RETURN concat((rows).sql, ' WHERE ' || (rows).filter);

-- A row's weight, or the given term times it.
CREATE OR REPLACE FUNCTION pgfcm._weighted(rows pgfcm._rows, term text = NULL) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce(term || ' * ' || (rows).weight, term, (rows).weight, '''1''::float8');

-- The test x * 0 = 0, which holds only for a finite number. On a sum, it tests all terms at once.
CREATE OR REPLACE FUNCTION pgfcm._finite_sql(value text) RETURNS text
LANGUAGE sql STABLE
RETURN format('%s * ''0'' = ''0''', value);

-- True if every element of an array is a number smaller than the bound.
CREATE OR REPLACE FUNCTION pgfcm._within_sql(numbers text, bound float8) RETURNS text
LANGUAGE sql STABLE
RETURN format('pgfcm._is_within(%s, %s)', numbers, pgfcm._literal(bound));
