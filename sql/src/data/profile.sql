-- Measuring the features, and choosing their scaled and engine units.

-- Each feature's median and typical spread, from a few of the sample's rows. The spread is NULL if they are equal.
CREATE OR REPLACE FUNCTION pgfcm._magnitudes(sample pgfcm._row[], OUT medians float8[], OUT spreads float8[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    step CONSTANT int := ceil(cardinality(sample) / least(greatest(8000.0 / cardinality(sample[1].x), 20), 250));
BEGIN
    SELECT array_agg(coalesce(q[3], 0) ORDER BY l),
           array_agg(coalesce(nullif(q[4] - q[2], 0), nullif(q[5] - q[1], 0)) ORDER BY l)
    INTO medians, spreads
    FROM (SELECT l, percentile_disc('{0,0.1,0.5,0.9,1}'::float8[]) WITHIN GROUP (ORDER BY value)
                        FILTER (WHERE value * 0 = 0) AS q
          FROM unnest(sample) AS r, unnest(r.x) WITH ORDINALITY AS feature (value, l)
          WHERE (r.i - 1) % step = 0 OR r.i = cardinality(sample) GROUP BY l) AS features;
END
$$;

-- An origin is never tiny beside the feature's extent, so that no difference from it is, and no square underflows.
CREATE OR REPLACE FUNCTION pgfcm._origin(middle float8, extent float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN abs(middle) < extent / 2::float8 ^ 66 THEN extent / 2::float8 ^ 66 ELSE middle END;

-- For each feature, {mean, mean square, least, greatest} of (value - origin) / extent, over the table or the sample.
CREATE OR REPLACE FUNCTION pgfcm._profile(
    model pgfcm._model, data pgfcm._data, level float8, origins float8[], extents float8[])
RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(model.features);
    rows pgfcm._rows := CASE WHEN pgfcm._in_memory(data, level) THEN pgfcm._read_sample(d)
                             ELSE pgfcm._read(model, data.source) END;
    statistics text := 'ARRAY[sum(w * y%1$s) / %2$s, sum(w * y%1$s * y%1$s) / %2$s, min(y%1$s), max(y%1$s)]';
    total text := 'sum(w)';
    value text := '(%s - %s) * %s';
    terms text[];
    aggregates text[];
    profile float8[];
BEGIN
    rows.filter := concat_ws(' AND ', pgfcm._usable_sql(rows, model), rows.weight || ' > ''0''');
    IF model.missing = 'mean' THEN
        value := format('CASE WHEN %s THEN %s END', pgfcm._finite_sql('%1$s'), '(%1$s - %2$s) * %3$s');
        total := 'sum(w) FILTER (WHERE y%s IS NOT NULL)';
    END IF;
    IF rows.weight IS NULL THEN
        statistics := replace(statistics, 'w * ', '');
    END IF;
    -- A layer has room for the aggregates of 300 features.
    FOR start IN 1..d BY 300 LOOP
        terms := ARRAY[format('%s AS w', pgfcm._weighted(rows))];
        aggregates := '{}';
        FOR l IN start..least(start + 299, d) LOOP
            terms := terms || format('%s AS y%s', format(value, rows.x[l], pgfcm._literal(origins[l]),
                                                         pgfcm._literal(1 / extents[l])), l);
            aggregates := aggregates || format(statistics, l, format(total, l));
        END LOOP;
        profile := profile || pgfcm._ask(NULL::float8[], data, level, format(
            'SELECT ARRAY[%s] FROM %s', pgfcm._list(aggregates), pgfcm._from(pgfcm._layer(rows, terms))));
    END LOOP;
    RETURN profile;
END
$$;

-- Sets every feature's units, and the model's. The data's sample is in source units.
CREATE OR REPLACE FUNCTION pgfcm._choose_units(model pgfcm._model, data pgfcm._data, scaling text) RETURNS pgfcm._model
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rough CONSTANT record := pgfcm._magnitudes(data.sample);
    has_scalars CONSTANT boolean := EXISTS (SELECT FROM unnest(model.features) WHERE element IS NULL);
    -- Otherwise the profile only informs a notice, or the floor of covariances, and the sample's will do.
    needs_profile CONSTANT boolean := scaling IN ('standard', 'minmax') OR scaling = 'auto' AND has_scalars
        OR model.missing = 'mean' AND data.vector_schema IS NULL
        OR model.covariance IS NOT NULL AND (data.rows < 100000 OR model.options ->> 'method' = 'exact');
    origins float8[];
    extents float8[];
    profile float8[];
BEGIN
    SELECT array_agg(pgfcm._origin(median, extent) ORDER BY l), array_agg(extent ORDER BY l)
    INTO origins, extents
    FROM unnest(rough.medians, rough.spreads) WITH ORDINALITY AS feature (median, spread, l),
         pgfcm._power_of_two(coalesce(spread, nullif(abs(median), 0), 1)) AS extent;

    IF data.vector_schema IS NOT NULL AND NOT needs_profile AND model.covariance IS NULL
       AND data.weight / data.rows BETWEEN 1e-3 AND 1e9
       AND (SELECT max(spread) FROM unnest(rough.spreads) AS spread) BETWEEN 1e-3 AND 1e6
    THEN
        RETURN model;  -- pgvector's operators take such vectors as they are
    ELSIF needs_profile OR has_scalars OR model.covariance IS NOT NULL THEN
        profile := pgfcm._profile(model, data, needs_profile::int, origins, extents);
    END IF;

    WITH measured AS (
        SELECT f.*, l, extents[l] AS extent, origins[l] AS middle,
               CASE WHEN f.element IS NOT NULL AND scaling = 'auto' THEN 'none' ELSE scaling END AS mode,
               origins[l] + extents[l]
                   * CASE WHEN data.whole THEN profile[l][1] ELSE pgfcm._steady(profile[l][1]) END AS average,
               extents[l] * CASE WHEN data.whole THEN deviation ELSE pgfcm._steady(deviation) END AS deviation,
               origins[l] + extents[l] * profile[l][3] AS low, extents[l] * (profile[l][4] - profile[l][3]) AS range
        FROM unnest(model.features) WITH ORDINALITY AS f, CAST(ordinality AS int) AS l,
             sqrt(CASE WHEN profile[l][3] < profile[l][4] THEN abs(profile[l][2] - pgfcm._flush(profile[l][1]) ^ 2)
                       WHEN profile IS NOT NULL THEN 0 END) AS deviation
    ), scaled AS (
        -- A category's indicators share one scale, so that together they weigh as much as one number.
        SELECT *, coalesce(CASE mode WHEN 'none' THEN 0 WHEN 'minmax' THEN low ELSE average END, 0) AS new_center,
               coalesce(nullif(CASE
                   WHEN mode = 'none' THEN 1
                   WHEN mode = 'minmax' THEN CASE kind WHEN 'category' THEN sqrt(2::float8) ELSE range END
                   WHEN kind = 'category'
                       THEN sqrt(sum(deviation ^ 2) FILTER (WHERE kind = 'category') OVER (PARTITION BY slot))
                   ELSE deviation END, 0), 1) AS new_scale
        FROM measured
    ), sized AS (
        -- A unit of 1 saves a multiplication for each value, so it is kept for any ordinary extent.
        SELECT *,
               CASE WHEN widest BETWEEN 0.1 AND 1000 OR widest = 0 THEN 1 ELSE pgfcm._power_of_two(widest) END AS unit
        FROM scaled, (SELECT coalesce(max(CASE model.metric
                                 WHEN 'cosine' THEN abs(middle - new_center) + coalesce(rough.spreads[l], 0)
                                 ELSE coalesce(rough.spreads[l], range) END / new_scale), 0) AS widest
                      FROM scaled) AS extent
    ), placed AS (
        SELECT *, 1 / new_scale / unit AS new_factor,
               CASE model.metric WHEN 'cosine' THEN new_center
                                 ELSE pgfcm._origin(rough.medians[l], new_scale * unit) END AS new_origin
        FROM sized
    )
    SELECT array_agg(ROW(name, column_name, slot, kind, element, level, new_center, new_scale, new_origin, new_factor,
                         pgfcm._flush((average - new_origin) * new_factor),
                         pgfcm._flush(deviation * new_factor) ^ 2)::pgfcm._feature ORDER BY l),
           CASE model.metric WHEN 'cosine' THEN 1 ELSE min(unit) END
    INTO model.features, model.unit
    FROM placed;
    RETURN model;
END
$$;
