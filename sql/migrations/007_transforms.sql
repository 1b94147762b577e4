-- What is done to feature l before it is scaled. Its center, scale and origin are then those of the result.
CREATE TYPE pgfcm._transform AS (
    l int,
    kind text,     -- log or asinh
    pivot float8,  -- in source units: the transform is nearly linear within a width of the pivot
    width float8
);

-- Not a part of pgfcm._feature, whose values must stay readable from dumps of 0.1.0. NULL in the models of 0.1.0.
ALTER TABLE pgfcm._model ADD transforms pgfcm._transform[];
