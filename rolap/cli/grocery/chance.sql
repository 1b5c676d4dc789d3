-- A whole number from 0 to sides - 1 that depends only on the seed, on n and on what it is for.
-- Hashed twice, because hash(n, 'a') and hash(n, 'b') differ by a constant XOR, which would tie choices together.
CREATE OR REPLACE TEMP MACRO grocery_roll(n, purpose, sides) AS
    ((hash(hash(n, purpose || $seed)) >> 1)::BIGINT % sides)::INTEGER;

CREATE OR REPLACE TEMP MACRO grocery_pick(n, purpose, choices) AS
    choices[1 + grocery_roll(n, purpose, len(choices))];

-- From -1 to 1, and most often near 0.
CREATE OR REPLACE TEMP MACRO grocery_bell(n, purpose) AS
    (grocery_roll(n, purpose || ' up', 1001) - grocery_roll(n, purpose || ' down', 1001)) / 1000;
