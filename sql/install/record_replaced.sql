-- Brings the list of pgfcm's objects up to date.
INSERT INTO pgfcm._object
SELECT kind, identity, kind IN ('ROUTINE', 'VIEW', 'TYPE') AND identity NOT LIKE 'public.%'
FROM pgfcm._written_objects()
ON CONFLICT DO NOTHING;

DELETE FROM pgfcm._object
WHERE identity NOT IN (
    SELECT (pg_identify_object(tableoid, oid, 0)).identity FROM pg_proc
    WHERE pronamespace IN ('pgfcm'::regnamespace, 'pgfcm_paper'::regnamespace) OR proname = 'pgfcm'
    UNION ALL
    SELECT (pg_identify_object(tableoid, oid, 0)).identity FROM pg_class
    WHERE relnamespace IN ('pgfcm'::regnamespace, 'pgfcm_paper'::regnamespace)
    UNION ALL
    SELECT (pg_identify_object(tableoid, oid, 0)).identity FROM pg_type
    WHERE typnamespace IN ('pgfcm'::regnamespace, 'pgfcm_paper'::regnamespace));
