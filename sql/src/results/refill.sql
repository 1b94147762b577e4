-- Refilling a result table in place. Its views, indexes, grants and policies stay, and its readers see the old
-- rows until the commit, which neither DROP nor TRUNCATE would allow.

-- The columns that a model's results have on a source.
CREATE OR REPLACE FUNCTION pgfcm._result_layout(model pgfcm._model, source pgfcm._source)
RETURNS TABLE (name text, type text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    copied CONSTANT text[] := pgfcm._copied_columns(source);
BEGIN
    RETURN QUERY
    SELECT copy.name, format_type(atttypid, atttypmod)
    FROM unnest(copied, pgfcm._copied_names(copied)) WITH ORDINALITY AS copy (original, name, place)
    JOIN pg_attribute ON attrelid = source.relation AND attname = copy.original::name
    ORDER BY place;
    RETURN QUERY
    SELECT result, CASE WHEN result IN ('cluster', 'imputed') THEN 'integer'
                        WHEN result = 'memberships' THEN 'double precision[]' ELSE 'double precision' END
    FROM unnest(pgfcm._result_names(model)) AS result;
END
$$;

-- The ALTER TABLE actions that give a table those columns. Of its others, pgfcm's own go and the user's stay.
CREATE OR REPLACE FUNCTION pgfcm._alterations(
    result regclass, model pgfcm._model, source pgfcm._source, was_copied text[])
RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN array_remove(ARRAY(
        SELECT CASE WHEN attname IS NULL THEN format('ADD %I %s', wanted.name, wanted.type)
                    WHEN wanted.type <> format_type(atttypid, atttypmod)
                        THEN format('ALTER %I TYPE %s USING NULL', wanted.name, wanted.type)
                    WHEN wanted.name IS NULL AND attname = ANY (was_copied || pgfcm._result_columns())
                        THEN format('DROP %I', attname) END
        FROM pgfcm._result_layout(model, source) WITH ORDINALITY AS wanted
        FULL JOIN (SELECT * FROM pg_attribute WHERE attrelid = result AND attnum > 0 AND NOT attisdropped) AS present
               ON attname = wanted.name::name
        ORDER BY wanted.ordinality), NULL);
END
$$;

-- Whether a table has the right columns, or anything that a user has added. If neither, a new one is tidier.
CREATE OR REPLACE FUNCTION pgfcm._is_worth_keeping(
    result regclass, model pgfcm._model, source pgfcm._source, was_copied text[])
RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._alterations(result, model, source, was_copied) = '{}'
        OR EXISTS (SELECT FROM pg_class WHERE oid = result AND (relacl IS NOT NULL OR relrowsecurity))
        OR EXISTS (SELECT FROM pg_description WHERE classoid = 'pg_class'::regclass AND objoid = result)
        OR EXISTS (SELECT FROM pg_attribute
                   WHERE attrelid = result AND attnum > 0 AND NOT attisdropped
                     AND (attacl IS NOT NULL OR attname <> ALL (was_copied || pgfcm._result_columns())))
        OR (SELECT count(*) > 1 FROM pg_depend  -- one is the marker
            WHERE refclassid = 'pg_class'::regclass AND refobjid = result AND deptype <> 'i');
END
$$;

-- Refuses to replace rows while a column of the user's holds anything that new rows would not get by default.
CREATE OR REPLACE FUNCTION pgfcm._check_added_columns(result regclass, was_copied text[], lock boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    target CONSTANT text := pgfcm._qualified(result);
    added record;
BEGIN
    FOR added IN
        SELECT attname AS name,
               format('(%s)::%s', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod)) AS fresh, atthasdef
        FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = result AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND attidentity <> 'a'
          AND attname <> ALL (was_copied || pgfcm._result_columns())
    LOOP
        IF lock THEN
            EXECUTE format('LOCK ONLY %s IN SHARE ROW EXCLUSIVE MODE', target);
        END IF;
        IF pgfcm._select(NULL::boolean, NULL, format(
            'SELECT true FROM ONLY %s WHERE %I::text IS DISTINCT FROM %s::text LIMIT 1',
            target, added.name, CASE WHEN added.atthasdef THEN added.fresh ELSE 'NULL' END))
        THEN
            RAISE EXCEPTION 'replacing the rows of % would lose the values in its column %', target, added.name
                USING ERRCODE = 'dependent_objects_still_exist',
                      HINT = 'Move them to a table of your own, and drop that column.';
        END IF;
    END LOOP;
END
$$;

-- Refuses, before any long work, to replace rows where that would lose something of the user's, or fail.
CREATE OR REPLACE FUNCTION pgfcm._check_refillable(result regclass, was_copied text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    target CONSTANT text := pgfcm._qualified(result);
    referrer CONSTANT regclass := (
        SELECT min(conrelid) FROM pg_constraint WHERE confrelid = result AND NOT (confdeltype = 'a' AND condeferred));
BEGIN
    IF referrer IS NOT NULL THEN
        RAISE EXCEPTION 'the rows of % cannot be replaced, because % has a foreign key to them',
            target, pgfcm._qualified(referrer)
            USING ERRCODE = 'dependent_objects_still_exist',
                  HINT = 'Point that foreign key at the source table instead.';
    ELSIF row_security_active(result) THEN
        RAISE EXCEPTION 'row-level security hides rows of % from its owner', target
            USING ERRCODE = 'insufficient_privilege', HINT = 'Use ALTER TABLE ... NO FORCE ROW LEVEL SECURITY.';
    END IF;
    PERFORM pgfcm._check_added_columns(result, was_copied, lock => false);
END
$$;

-- Under REPLICA IDENTITY FULL, a subscriber searches its whole table for each deleted row, and cannot compare some
-- types at all. TRUNCATE spares it that, at the price of making this table's readers wait.
CREATE OR REPLACE FUNCTION pgfcm._is_better_truncated(result regclass) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT relreplident = 'f' FROM pg_class WHERE oid = result)
       AND NOT EXISTS (SELECT FROM pg_constraint WHERE confrelid = result)
       AND (SELECT bool_or(pubdelete) AND bool_and(pubtruncate = pubdelete)
            FROM pg_publication JOIN pg_publication_tables USING (pubname)
            WHERE (schemaname, tablename) = (pgfcm._schema_of(result), pgfcm._name_of(result))) IS TRUE;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._refill_results(
    result regclass, model pgfcm._model, source pgfcm._source, was_copied text[])
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    target CONSTANT text := pgfcm._qualified(result);
    alterations CONSTANT text[] := pgfcm._alterations(result, model, source, was_copied);
    columns CONSTANT text[] := ARRAY(SELECT name FROM pgfcm._result_layout(model, source));
BEGIN
    PERFORM pgfcm._check_added_columns(result, was_copied, lock => true);  -- someone may have written meanwhile
    PERFORM pgfcm._execute(source, format(
        CASE WHEN pgfcm._is_better_truncated(result) THEN 'TRUNCATE ONLY %s' ELSE 'DELETE FROM ONLY %s WHERE true' END,
        target));
    IF alterations <> '{}' THEN
        BEGIN
            EXECUTE format('ALTER TABLE %s %s', target, pgfcm._list(alterations));
        EXCEPTION WHEN dependent_objects_still_exist OR feature_not_supported THEN
            RAISE EXCEPTION 'the columns of % would change, but views depend on them: %',
                target, coalesce(nullif(pgfcm._some(pgfcm._dependent_views(result)), ''), SQLERRM)
                USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Drop those first, or use another name.';
        END;
    END IF;
    PERFORM pgfcm._execute(source, format(
        'INSERT INTO %s (%s) %s', target, pgfcm._list(pgfcm._each('%I', columns)), pgfcm._score_sql(model, source)));
END
$$;
