-- Pieces of SQL text and of messages.

-- Exact, because every public function sets extra_float_digits.
CREATE OR REPLACE FUNCTION pgfcm._literal(value float8) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN '''' || value::text || '''::float8';

CREATE OR REPLACE FUNCTION pgfcm._literal(value float8[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN '''' || value::text || '''::float8[]';

CREATE OR REPLACE FUNCTION pgfcm._list(items text[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN array_to_string(items, ', ');

-- _each('q%s', 2) is {q1,q2}.
CREATE OR REPLACE FUNCTION pgfcm._each(template text, count int) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    items text[] := '{}';
BEGIN
    FOR i IN 1..count LOOP
        items[i] := format(template, i);
    END LOOP;
    RETURN items;
END
$$;

-- _each('%s AS x%s', '{a,b}') is {a AS x1,b AS x2}.
CREATE OR REPLACE FUNCTION pgfcm._each(template text, items text[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    FOR i IN 1..cardinality(items) LOOP
        items[i] := format(template, items[i], i);
    END LOOP;
    RETURN items;
END
$$;

-- (a + b + c), in halves when it is long: a chain of thousands exhausts the server's stack.
CREATE OR REPLACE FUNCTION pgfcm._sum(terms text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    longest_chain CONSTANT int := 64;
    half CONSTANT int := cardinality(terms) / 2;
BEGIN
    IF cardinality(terms) > longest_chain THEN
        terms := ARRAY[pgfcm._sum(terms[:half]), pgfcm._sum(terms[half + 1:])];
    END IF;
    RETURN format('(%s)', array_to_string(terms, ' + '));
END
$$;

-- '1 row' or '2 rows'.
CREATE OR REPLACE FUNCTION pgfcm._how_many(count bigint, noun text) RETURNS text
LANGUAGE sql STABLE
RETURN count::text || ' ' || noun || CASE count WHEN 1 THEN '' ELSE 's' END;

-- A list for a message, cut short when it is long.
CREATE OR REPLACE FUNCTION pgfcm._some(items text[]) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN cardinality(items) > 40
            THEN format('%s and %s more', pgfcm._list(items[:40]), cardinality(items) - 40)
            ELSE pgfcm._list(items) END;

CREATE OR REPLACE FUNCTION pgfcm._require(ok boolean, message text, hint text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF ok IS NOT TRUE THEN
        RAISE EXCEPTION USING MESSAGE = message, HINT = hint, ERRCODE = 'invalid_parameter_value';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._require_choice(argument text, value text, choices text[]) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (value = ANY (choices)) IS NOT TRUE THEN
        PERFORM pgfcm._require(false, format('unknown %s %L', argument, value),
                               format('Choose one of: %s.', pgfcm._list(choices)));
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._require_within(what text, value bigint, most bigint, hint text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF value > most THEN
        RAISE EXCEPTION 'too many %: %, and the limit is %', what, value, most
            USING ERRCODE = 'program_limit_exceeded', HINT = hint;
    END IF;
END
$$;

-- Raises a notice at most once every progress_seconds. The whole work began at started, and its latest step at since.
CREATE OR REPLACE FUNCTION pgfcm._tell_progress(started timestamptz, since timestamptz, message text) RETURNS void
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    period CONSTANT float8 := pgfcm._constant('progress_seconds');
BEGIN
    IF floor(date_part('epoch', clock_timestamp() - started) / period)
       > floor(date_part('epoch', since - started) / period) THEN
        RAISE NOTICE USING MESSAGE = message, ERRCODE = '00P01';
    END IF;
END
$$;
