-- From seeds to the clusters that a clustering's own algorithm starts with.

-- The clustering at its start. Ellipsoids either compete on the sample, or come from the seeds' rows in all the data.
CREATE OR REPLACE FUNCTION pgfcm._start(
    clustering pgfcm._clustering, seeds pgfcm._clustering, data pgfcm._data, sample pgfcm._data, competes boolean)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT pgfcm._is_round(clustering) THEN
        RETURN CASE WHEN competes THEN pgfcm._best_ellipsoids(clustering, seeds, sample)
                    ELSE pgfcm._from_seeds(clustering, seeds, data) END;
    END IF;
    clustering.clusters := seeds.clusters;
    clustering.moments := seeds.moments;
    clustering.spread := seeds.spread;
    RETURN clustering;
END
$$;
