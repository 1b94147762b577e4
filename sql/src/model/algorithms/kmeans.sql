-- Lloyd's K-means: each row belongs to the nearest centroid.

CREATE OR REPLACE FUNCTION pgfcm._algorithm_kmeans(d int) RETURNS pgfcm._algorithm
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT false AS ellipsoidal, 'nearest' AS rule, 'distance' AS kernel, NULL::float8 AS default_m,
           NULL::float8 AS robust_q, 'relative' AS stop, false AS streaming;
END;

CREATE OR REPLACE FUNCTION pgfcm._update_kmeans(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgfcm._means(clustering, moments);
END
$$;
