-- Bezdek's fuzzy c-means. On wide data m = 2 merges the centroids, so the default m falls with d.

CREATE OR REPLACE FUNCTION pgfcm._algorithm_fcm(d int) RETURNS pgfcm._algorithm
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT false AS ellipsoidal, 'ratio' AS rule, 'distance' AS kernel, least(2, 1 + 4::float8 / d) AS default_m,
           NULL::float8 AS robust_q, 'membership' AS stop, false AS streaming;
END;

CREATE OR REPLACE FUNCTION pgfcm._update_fcm(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._means(clustering, moments);
END
$$;
