-- Values as a person would write them.

-- 61%. Near either end it has a decimal, so that a few are not taken for none.
CREATE OR REPLACE FUNCTION pgfcm._share_words(share float8) RETURNS text
LANGUAGE sql STABLE STRICT
RETURN trim_scale(round(100 * share::numeric, CASE WHEN share BETWEEN 0.01 AND 0.99 THEN 0 ELSE 1 END))::text || '%';

-- 1,598 or 0.273: three digits, and more where values that are about spread apart would look alike.
CREATE OR REPLACE FUNCTION pgfcm._number_words(value float8, spread float8) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    decimals CONSTANT int := greatest(0, 2 - floor(log(nullif(abs(value), 0))), 1 - floor(log(nullif(spread, 0))));
    rounded CONSTANT numeric := trim_scale(round(value::numeric, decimals));
BEGIN
    IF value <> 0 AND abs(value) NOT BETWEEN 1e-6 AND 1e14 THEN
        RETURN ltrim(to_char(value, '9.99EEEE'));
    END IF;
    RETURN rtrim(to_char(rounded, 'FM999,999,999,999,990.' || repeat('0', scale(rounded))), '.');
END
$$;

-- A feature's value in source units. Times that are about spread seconds apart show their hour only if that matters.
CREATE OR REPLACE FUNCTION pgfcm._value_words(kind text, value float8, spread float8) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    week CONSTANT float8 := 7 * 86400;
    time_format CONSTANT text := CASE WHEN spread >= week THEN 'YYYY-MM-DD' ELSE 'YYYY-MM-DD HH24:MI:SS' END;
BEGIN
    RETURN CASE kind
        WHEN 'timestamp' THEN replace(to_char(to_timestamp(value) AT TIME ZONE 'UTC', time_format), ' 00:00:00', '')
        WHEN 'timestamptz' THEN to_char(to_timestamp(value), time_format)
        WHEN 'interval' THEN justify_hours(make_interval(
            secs => CASE WHEN spread >= week THEN 86400 * round(value / 86400)
                         WHEN spread >= 60 THEN round(value)
                         ELSE value END))::text
        ELSE pgfcm._number_words(value, spread) END;
END
$$;
