-- Choosing the features' scaled and engine units.

-- Each feature's median and typical spread, from a few of the points. The spread is NULL if they are equal.
CREATE OR REPLACE FUNCTION pgfcm._magnitudes(
    points pgfcm._point[], transforms pgfcm._transform[], OUT medians float8[], OUT spreads float8[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    enough CONSTANT float8 := least(greatest(8000.0 / cardinality(points[1].x), 20), 250);
    step CONSTANT int := ceil(cardinality(points) / enough);
BEGIN
    SELECT array_agg(coalesce(q[3], 0) ORDER BY l),
           array_agg(coalesce(nullif(q[4] - q[2], 0), nullif(q[5] - q[1], 0)) ORDER BY l)
    INTO medians, spreads
    FROM (SELECT l, percentile_disc('{0,0.1,0.5,0.9,1}'::float8[]) WITHIN GROUP (ORDER BY value)
                        FILTER (WHERE value * 0 = 0) AS q
          FROM unnest(points) AS r,
               unnest(pgfcm._transform_point(transforms, r.x)) WITH ORDINALITY AS feature (value, l)
          WHERE (r.i - 1) % step = 0 OR r.i = cardinality(points) GROUP BY l) AS features;
END
$$;

-- An origin is never tiny beside the feature's extent, so that no difference from it is, and no square underflows.
CREATE OR REPLACE FUNCTION pgfcm._origin(middle float8, extent float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN abs(middle) < extent / 2::float8 ^ 40 THEN pgfcm._power_of_two(extent) / 2::float8 ^ 40
            ELSE middle END;

-- Each feature's mean, standard deviation and, with_range, least value and range, after its transform. The data is a
-- table or a raw sample.
CREATE OR REPLACE FUNCTION pgfcm._measure(data pgfcm._data, medians float8[], spreads float8[], with_range boolean)
RETURNS TABLE (l int, average float8, deviation float8, low float8, range float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows pgfcm._rows := pgfcm._usable_rows(data);
    origins float8[];
    extents float8[];
BEGIN
    -- An extent of 1 saves a multiplication, and does for all but extreme magnitudes.
    SELECT array_agg(pgfcm._origin(median, size) ORDER BY place),
           array_agg(CASE WHEN size BETWEEN 1e-6 AND 1e12 THEN 1 ELSE size END ORDER BY place)
    INTO origins, extents
    FROM unnest(medians, spreads) WITH ORDINALITY AS feature (median, spread, place),
         pgfcm._power_of_two(coalesce(spread, nullif(abs(median), 0), 1)) AS size;
    rows.x := pgfcm._transform_sql((data.space).transforms, rows.x);
    -- Sums over a table depend in their last digits on the order of its rows.
    RETURN QUERY
    SELECT s.l,
           origins[s.l] + extents[s.l] * CASE WHEN is_ordered THEN s.mean ELSE pgfcm._steady(s.mean) END,
           extents[s.l] * CASE WHEN is_ordered THEN sqrt(s.variance) ELSE pgfcm._steady(sqrt(s.variance)) END,
           origins[s.l] + extents[s.l] * s.low, extents[s.l] * (s.high - s.low)
    FROM pgfcm._statistics(data, rows, ARRAY(SELECT pgfcm._literal(origin) FROM unnest(origins) AS origin),
                           ARRAY(SELECT 1 / extent FROM unnest(extents) AS extent), '1', with_range) AS s,
         pgfcm._is_in_memory(data) AS is_ordered;
END
$$;

-- The table's space with every feature's units. Ellipsoids need each feature's variance, for their floor.
-- The coarse features are numbers that are like flags.
CREATE OR REPLACE FUNCTION pgfcm._choose_units(
    data pgfcm._data, raw pgfcm._data, scaling text, coarse int[], for_ellipsoids boolean)
RETURNS pgfcm._space
LANGUAGE plpgsql STABLE AS $$
DECLARE
    space pgfcm._space := data.space;
    rough CONSTANT record := pgfcm._magnitudes(raw.points, space.transforms);
    has_scalars CONSTANT boolean := EXISTS (SELECT FROM unnest(space.features) WHERE element IS NULL);
    widest_range CONSTANT float8 := 4;  -- of a flag, in scaled units, so that a rare one makes no cluster
    large_table CONSTANT int := 100000;
    -- Otherwise the statistics only inform a notice, or the floor of covariances, and the sample's will do.
    needs_table CONSTANT boolean :=
        scaling IN ('standard', 'minmax')
        OR scaling IN ('auto', 'scalars') AND has_scalars
        OR pgfcm._imputes(space)
        OR for_ellipsoids AND (data.rows < large_table OR data.tolerance = 0);
    is_spherical CONSTANT boolean := pgfcm._is_spherical(space.metric);
    -- In engine units. A narrower feature would be lost in its difference from the origin. Round clusters do not miss
    -- it. Ellipsoids would, and they do not depend on its scale, so for them it is scaled up to this.
    narrowest CONSTANT float8 := 1e-18;
BEGIN
    IF pgfcm._is_one_vector(space.features) AND data.vector_schema IS NOT NULL AND NOT needs_table
       AND NOT for_ellipsoids AND (SELECT max(spread) FROM unnest(rough.spreads) AS spread) BETWEEN 1e-3 AND 1e6
    THEN
        RETURN space;  -- pgvector's functions take such vectors as they are
    END IF;

    WITH measured AS (
        SELECT f.*, place AS l, rough.medians[place] AS median, rough.spreads[place] AS spread,
               CASE WHEN f.element IS NOT NULL AND scaling IN ('auto', 'scalars') THEN 'none'
                    ELSE scaling END AS mode,
               average, deviation, low, range
        FROM unnest(space.features) WITH ORDINALITY AS f CROSS JOIN CAST(ordinality AS int) AS place
        LEFT JOIN (SELECT * FROM pgfcm._measure(CASE WHEN needs_table AND raw.is_sample THEN data ELSE raw END,
                                                rough.medians, rough.spreads, scaling = 'minmax' OR coarse <> '{}')
                   WHERE needs_table OR has_scalars OR for_ellipsoids) AS measures ON measures.l = place
    ), pooled AS (
        -- A category's indicators share one scale, so that together they weigh as much as one number.
        SELECT *, CASE kind WHEN 'category' THEN sqrt(2::float8) WHEN 'boolean' THEN 1 ELSE range END AS span,
               CASE kind WHEN 'category'
                    THEN sqrt(sum(deviation ^ 2) FILTER (WHERE kind = 'category') OVER (PARTITION BY slot))
                    ELSE deviation END AS joint
        FROM measured
    ), scaled AS (
        SELECT *, coalesce(CASE mode WHEN 'none' THEN 0 WHEN 'minmax' THEN low ELSE average END, 0) AS new_center,
               coalesce(nullif(CASE
                   WHEN mode = 'none' THEN 1
                   WHEN mode = 'minmax' THEN span
                   WHEN mode = 'auto' AND joint > 0 AND (kind IN ('category', 'boolean') OR l = ANY (coarse))
                       THEN greatest(joint, span / widest_range)
                   ELSE joint END, 0), 1) AS asked_scale
        FROM pooled
    ), sized AS (
        -- A unit of 1 saves a multiplication for each value, so it is kept for any ordinary extent.
        SELECT *,
               CASE WHEN widest BETWEEN 0.1 AND 1000 OR widest = 0 THEN 1 ELSE pgfcm._power_of_two(widest) END AS unit
        FROM scaled, (SELECT coalesce(max(CASE WHEN is_spherical THEN abs(median - new_center) + coalesce(spread, 0)
                                               ELSE coalesce(spread, deviation) END / asked_scale), 0) AS widest
                      FROM scaled) AS extent
    ), placed AS (
        SELECT *, 1 / new_scale / unit AS new_factor,
               CASE WHEN is_spherical THEN new_center ELSE pgfcm._origin(median, new_scale * unit) END AS new_origin
        FROM sized,
             -- A few placeholders such as 999999 must not raise the floor above the width of real clusters.
             LATERAL (SELECT CASE WHEN for_ellipsoids AND deviation IS NOT NULL
                                  THEN least(deviation, pgfcm._constant('wild_deviation') * spread)
                                  ELSE deviation END) AS own (width),
             LATERAL (SELECT CASE WHEN for_ellipsoids AND width > 0 AND width / narrowest < asked_scale * unit
                                  THEN pgfcm._power_of_two(width / narrowest / unit)
                                  ELSE asked_scale END) AS final (new_scale)
    )
    SELECT array_agg(ROW(name, column_name, slot, kind, element, level, new_center, new_scale, new_origin, new_factor,
                         pgfcm._flush((average - new_origin) * new_factor),
                         pgfcm._flush(width * new_factor) ^ 2)::pgfcm._feature ORDER BY l),
           CASE WHEN is_spherical THEN 1 ELSE min(unit) END
    INTO space.features, space.unit
    FROM placed;
    RETURN space;
END
$$;
