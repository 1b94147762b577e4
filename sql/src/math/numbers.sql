-- Arithmetic for a server where underflow is an error, and where setseed belongs to the caller.

-- A hash as a number between 0 and 1, both excluded.
CREATE OR REPLACE FUNCTION pgfcm._uniform(hash bigint) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((hash >> 12)::float8 + 2251799813685248.5::float8) / 4503599627370496::float8;

-- The i-th number of the sequence that a seed and a purpose name.
CREATE OR REPLACE FUNCTION pgfcm._random(seed int, purpose int, i int) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN pgfcm._uniform(hashint4extended(i, hashint4extended(purpose, seed)));

-- Multiplying or dividing by the result is exact.
CREATE OR REPLACE FUNCTION pgfcm._power_of_two(near float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 2::float8 ^ round(ln(near) / ln(2::float8));

-- Zero for a parameter so small that products with it could underflow.
CREATE OR REPLACE FUNCTION pgfcm._flush(value float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN abs(value) < 1e-36::float8 THEN 0 ELSE value END;

-- value * unit², going to zero or infinity instead of failing.
CREATE OR REPLACE FUNCTION pgfcm._times_square(value float8, unit float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN value = 0 THEN 0
            WHEN log(abs(value)) + 2 * log(unit) < -307 THEN 0
            WHEN log(abs(value)) + 2 * log(unit) > 307 THEN sign(value) * 'Infinity'::float8
            ELSE value * unit * unit END;

-- Eleven digits of a sum, without the last few, which depend on the order of its terms.
CREATE OR REPLACE FUNCTION pgfcm._steady(value float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN value = 0 THEN 0
            ELSE round(value / pgfcm._power_of_two(abs(value)) * 2::float8 ^ 38)
                 / 2::float8 ^ 38 * pgfcm._power_of_two(abs(value)) END;

-- True if every element is a number smaller than the bound.
CREATE OR REPLACE FUNCTION pgfcm._is_within(numbers float8[], bound float8) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN bound > ALL (numbers) AND -bound < ALL (numbers);
