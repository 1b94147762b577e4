-- Going further than a plain step: by the sampled correction where there is a coarse sample, and by Anderson's method
-- where there is none or it has to be damped. A step that makes things worse is taken back.

CREATE OR REPLACE FUNCTION pgfcm._first_acceleration(
    clustering pgfcm._clustering, data pgfcm._data, sample pgfcm._data, goal pgfcm._goal, anchor pgfcm._moments[])
RETURNS pgfcm._acceleration
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows CONSTANT float8 := pgfcm._coarse_rows(clustering, data, sample, goal);
    acceleration pgfcm._acceleration;
BEGIN
    acceleration.coarse_rows := CASE WHEN pgfcm._can_correct(clustering, rows) THEN rows END;
    acceleration.anchor := anchor;
    acceleration.damping := 0;
    acceleration.failures := 0;
    RETURN acceleration;
END
$$;

-- Whether an accelerated step has made things worse. The objective tells, except for ellipsoids: under a correction
-- theirs is unknown, and those that stop on memberships need not lower it at each step. There it takes a longer step,
-- which alone would also mark the escape from a saddle.
CREATE OR REPLACE FUNCTION pgfcm._is_worse(
    step pgfcm._step, last pgfcm._step, clustering pgfcm._clustering, is_corrected boolean, noise float8)
RETURNS boolean
LANGUAGE sql STABLE
RETURN CASE WHEN pgfcm._is_round(clustering) OR NOT is_corrected AND (clustering).stop <> 'membership'
            THEN (step).objective - (last).objective > noise * abs((step).objective)
            ELSE (step).length > 1.5 * (last).length AND (is_corrected OR (step).objective > (last).objective) END;

-- Back to the plain step. The coarse sample is damped more, and at every third failure gives way to a larger one, or
-- to none.
CREATE OR REPLACE FUNCTION pgfcm._retreat(acceleration pgfcm._acceleration, data pgfcm._data, sample pgfcm._data)
RETURNS pgfcm._acceleration
LANGUAGE plpgsql STABLE AS $$
DECLARE
    larger CONSTANT float8 := 4 * acceleration.coarse_rows;
BEGIN
    acceleration.next := acceleration.plain;
    acceleration.plain := NULL;
    acceleration.secants := NULL;
    acceleration.failures := acceleration.failures + 1;
    acceleration.damping := greatest(3 * acceleration.damping,
                                     pgfcm._sampling_error(acceleration.next, acceleration.coarse_rows));
    IF acceleration.failures % 3 = 0 THEN
        acceleration.coarse_rows := CASE WHEN sample.is_divisible AND larger <= pgfcm._size(data) / 4 THEN larger END;
        acceleration.damping := 0;
    END IF;
    RETURN acceleration;
END
$$;

-- Whether the next clusters, which are off by a step of the length error, are near enough to the solution without
-- another pass to show it. On a table, that takes a coarse sample that knows every cluster well, and a step without
-- surprises, which would be the work of rows that the sample lacks.
CREATE OR REPLACE FUNCTION pgfcm._is_near_enough(
    acceleration pgfcm._acceleration, error float8, step pgfcm._step, last pgfcm._step, goal pgfcm._goal)
RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    next CONSTANT pgfcm._clustering := acceleration.next;
    safety CONSTANT float8 := 4;  -- times under eps that a guess at the next change of memberships has to be
    -- The first pass gains this much just because the sample's clusters have its noise.
    expected CONSTANT float8 := CASE WHEN last.length IS NULL AND goal.stop = 'mean'
                                     THEN pgfcm._sampling_error(next, acceleration.coarse_rows) ^ 2 ELSE 0 END;
BEGIN
    IF acceleration.damping > 0 OR goal.stop <> 'step' AND goal.may_predict IS NOT TRUE THEN
        RETURN false;
    ELSIF goal.stop = 'step' THEN
        RETURN step.length < 10 * goal.eps OR error < 2 * goal.eps;
    ELSIF step.delta - expected > pgfcm._constant('predictable_gain') * goal.eps
       OR (SELECT min(weight) / sum(weight) FROM unnest(next.moments)) * acceleration.coarse_rows
          < pgfcm._constant('rows_per_border')
    THEN
        RETURN false;
    ELSIF goal.stop = 'membership' THEN
        -- Up to m = 2, delta is a bound that shrinks with the step. That will shrink no faster than it last did.
        RETURN next.m <= 2 AND last.length IS NOT NULL
           AND safety * step.delta * greatest(error / step.length, step.length / last.length) <= goal.eps;
    END IF;
    RETURN pgfcm._gain_of_step(next, error) <= goal.eps
       AND (pgfcm._is_round(next) OR pgfcm._gain_from_floors(acceleration.plain, next) <= goal.eps);
END
$$;

-- The step with the sampled correction, unless the samples have shown that it would add too little to matter. So it is
-- between clusters that lie apart, and just before the end.
CREATE OR REPLACE FUNCTION pgfcm._with_correction(
    acceleration pgfcm._acceleration, clustering pgfcm._clustering, step pgfcm._step, last pgfcm._step,
    data pgfcm._data, sample pgfcm._data, goal pgfcm._goal)
RETURNS pgfcm._acceleration
LANGUAGE plpgsql STABLE AS $$
DECLARE
    plain CONSTANT pgfcm._clustering := acceleration.plain;
    small CONSTANT float8 := pgfcm._constant('small_remainder');
    sampling_error CONSTANT float8 := pgfcm._sampling_error(clustering, acceleration.coarse_rows);
    -- A corrected step is off by this share of what the correction has added.
    error_share CONSTANT float8 := CASE clustering.rule WHEN 'nearest' THEN 1 ELSE least(4 * sampling_error, 1) END;
    left_over CONSTANT float8 := clustering.remainder / (1 + clustering.remainder);  -- of a plain step, for the next
    -- A step that is more than this share of the last shows a sample that wanders. For ellipsoids any second one does.
    slow CONSTANT float8 := CASE WHEN pgfcm._is_round(clustering) THEN 0.25 ELSE 0 END;
    useless CONSTANT float8 := goal.eps / 20;  -- a change of memberships that is not worth a sample's step
    added float8;
BEGIN
    acceleration.is_final := goal.may_predict AND last.length IS NULL AND clustering.remainder < small
                             AND pgfcm._is_near_enough(acceleration, 2 * small * step.length, step, last, goal);
    IF acceleration.is_final THEN
        RETURN acceleration;
    ELSIF goal.stop = 'membership' AND step.delta * left_over < goal.eps / 2 THEN
        acceleration.is_final := pgfcm._is_near_enough(acceleration, left_over * step.length, step, last, goal);
        RETURN acceleration;
    ELSIF acceleration.damping = 0 AND step.length > last.length * slow THEN
        acceleration.damping := sampling_error;
    END IF;
    IF goal.stop = 'membership' THEN
        goal.shortest := useless * step.length / greatest(step.delta, goal.eps, 1e-100);
    END IF;
    acceleration.next := pgfcm._sampled_correction(
        clustering, plain, step.length, pgfcm._coarse_sample(data, sample, acceleration.coarse_rows), sample, goal,
        acceleration.damping, CASE WHEN last.length IS NULL THEN acceleration.anchor END);
    added := pgfcm._step_length(plain, acceleration.next, step.objective);
    acceleration.next.remainder := greatest(clustering.remainder, added / nullif(step.length, 0));
    acceleration.is_final := pgfcm._is_near_enough(acceleration, error_share * added, step, last, goal);
    RETURN acceleration;
END
$$;

-- Where to go on from, after a pass at a clustering has led to next.
CREATE OR REPLACE FUNCTION pgfcm._accelerate(
    acceleration pgfcm._acceleration, clustering pgfcm._clustering, next pgfcm._clustering, step pgfcm._step,
    last pgfcm._step, data pgfcm._data, sample pgfcm._data, goal pgfcm._goal, is_corrected boolean)
RETURNS pgfcm._acceleration
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A longer step is far from linear, as when an ellipsoid goes flat. A damped sample would only hold it back.
    longest CONSTANT float8 := 1;
    mixed record;
BEGIN
    acceleration.is_final := false;
    IF (acceleration.plain).algorithm IS NOT NULL
       AND pgfcm._is_worse(step, last, clustering, is_corrected, greatest(data.tolerance / 1000, 1e-10))
    THEN
        RETURN pgfcm._retreat(acceleration, data, sample);
    ELSIF clustering.rule = 'nearest' AND goal.stop = 'step'
          AND acceleration.coarse_rows * step.length < pgfcm._constant('least_crossings') THEN
        acceleration.coarse_rows := NULL;
    ELSIF abs(step.length - last.length) < 1e-4 * step.length THEN
        acceleration.coarse_rows := NULL;  -- it only undoes each step
        acceleration.secants := NULL;
    END IF;
    acceleration.plain := next;
    acceleration.next := next;

    IF step.length > longest THEN
        acceleration.secants := NULL;
        acceleration.plain := NULL;
        RETURN acceleration;
    ELSIF acceleration.coarse_rows IS NOT NULL THEN
        acceleration := pgfcm._with_correction(acceleration, clustering, step, last, data, sample, goal);
    END IF;
    IF (acceleration.coarse_rows IS NULL OR acceleration.damping > 0) AND pgfcm._repays_mixing(clustering, data) THEN
        mixed := pgfcm._anderson(clustering, acceleration.next, acceleration.secants);
        acceleration.next := mixed.next;
        acceleration.secants := mixed.secants;
    END IF;
    IF (acceleration.next).clusters = next.clusters THEN
        acceleration.plain := NULL;
    END IF;
    RETURN acceleration;
END
$$;
