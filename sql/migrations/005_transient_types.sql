-- Types that no table stores are in src/types, which every new script creates afresh.
DROP TYPE pgfcm._options, pgfcm._source, pgfcm._rows, pgfcm._row, pgfcm._data, pgfcm._watch, pgfcm._sums, pgfcm._pass,
          pgfcm._algorithm, pgfcm._ellipsoid, pgfcm._secant, pgfcm._goal, pgfcm._stride,
          pgfcm._column, pgfcm._batch, pgfcm._cut, pgfcm._lesson;

DELETE FROM pgfcm._object WHERE CASE kind WHEN 'TYPE' THEN to_regtype(identity) IS NULL END;
