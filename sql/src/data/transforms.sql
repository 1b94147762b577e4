-- Transforms, which keep a column's long tail from deciding the clusters. Each is increasing, is defined for every
-- number, and leaves NULL, NaN and the infinities as they are.
--
--   log     ln(x + width), mirrored below 0     for an amount, most of which are small and a few huge
--   asinh   asinh((x - pivot) / width)          for any other column with heavy tails

CREATE OR REPLACE FUNCTION pgfcm._transform_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{log,asinh}'::text[];

CREATE OR REPLACE FUNCTION pgfcm._transformed(kind text, pivot float8, width float8, x float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE kind WHEN 'log' THEN CASE WHEN x >= 0::float8 THEN ln(x + width) ELSE 2 * ln(width) - ln(width - x) END
                 WHEN 'asinh' THEN asinh((x - pivot) / width)
                 ELSE x END;

-- The inverse. Rounding error must not make an amount of 0 negative.
CREATE OR REPLACE FUNCTION pgfcm._untransformed(kind text, pivot float8, width float8, y float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE kind WHEN 'log' THEN CASE WHEN abs(y - ln(width)) < 1e-12 THEN 0
                                      ELSE sign(y - ln(width)) * width * (exp(abs(y - ln(width))) - 1) END
                 WHEN 'asinh' THEN pivot + width * sinh(y)
                 ELSE y END;

-- How many source units make one transformed unit at x.
CREATE OR REPLACE FUNCTION pgfcm._stretch(kind text, pivot float8, width float8, x float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE kind WHEN 'log' THEN abs(x) + width
                 WHEN 'asinh' THEN width * cosh(asinh((x - pivot) / width))
                 ELSE 1 END;

CREATE OR REPLACE FUNCTION pgfcm._formula(kind text, pivot float8, width float8) RETURNS text
LANGUAGE sql STABLE
RETURN CASE kind WHEN 'log' THEN format('ln(x + %s)', width)
                 WHEN 'asinh' THEN format('asinh((x - %s) / %s)', pivot, width) END;

-- The transformed values of a row.
CREATE OR REPLACE FUNCTION pgfcm._transform_point(transforms pgfcm._transform[], point float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    t pgfcm._transform;
BEGIN
    FOREACH t IN ARRAY coalesce(transforms, '{}') LOOP
        point[t.l] := pgfcm._transformed(t.kind, t.pivot, t.width, point[t.l]);
    END LOOP;
    RETURN point;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._untransform_point(transforms pgfcm._transform[], point float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    t pgfcm._transform;
BEGIN
    FOREACH t IN ARRAY coalesce(transforms, '{}') LOOP
        point[t.l] := pgfcm._untransformed(t.kind, t.pivot, t.width, point[t.l]);
    END LOOP;
    RETURN point;
END
$$;

-- The same as expressions. The planner puts the formula in place of each call.
CREATE OR REPLACE FUNCTION pgfcm._transform_sql(transforms pgfcm._transform[], terms text[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    t pgfcm._transform;
BEGIN
    FOREACH t IN ARRAY coalesce(transforms, '{}') LOOP
        terms[t.l] := format('pgfcm._transformed(%L::text, %s, %s, %s)', t.kind, pgfcm._literal(t.pivot),
                             pgfcm._literal(t.width), terms[t.l]);
    END LOOP;
    RETURN terms;
END
$$;

-- The columns that have a kind of transform.
CREATE OR REPLACE FUNCTION pgfcm._transformed_columns(space pgfcm._space, wanted text) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT (space).features[l].column_name FROM unnest((space).transforms) WHERE kind = wanted ORDER BY l);

-- The features with origins and factors for the source's own values, in place of those for transformed ones.
CREATE OR REPLACE FUNCTION pgfcm._untransformed_features(space pgfcm._space) RETURNS pgfcm._feature[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    features pgfcm._feature[] := space.features;
    feature pgfcm._feature;
    t pgfcm._transform;
BEGIN
    FOREACH t IN ARRAY coalesce(space.transforms, '{}') LOOP
        feature := features[t.l];
        feature.origin := pgfcm._untransformed(t.kind, t.pivot, t.width, feature.origin);
        feature.factor := feature.factor / pgfcm._stretch(t.kind, t.pivot, t.width, feature.origin);
        features[t.l] := feature;
    END LOOP;
    RETURN features;
END
$$;
