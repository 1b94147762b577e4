ALTER TABLE pgfcm._model
    ADD limited_readers pgfcm._role[],  -- those of the readers who were granted no detail
    ADD names text[];                   -- by cluster; NULL where none was given

-- How many rows went from which cluster to which in a refit. The arrays run in step.
CREATE TABLE pgfcm._moves (
    model_id uuid REFERENCES pgfcm._model ON DELETE CASCADE,
    fitted_at timestamptz,
    from_clusters int[] NOT NULL,
    to_clusters int[] NOT NULL,
    rows bigint[] NOT NULL,
    PRIMARY KEY (model_id, fitted_at)
);

ALTER TABLE pgfcm._moves ENABLE ROW LEVEL SECURITY;
