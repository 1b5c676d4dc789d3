-- Tenths say which of every ten customers belong to a segment. Picks is the mean number of items that they take
-- from the shelves in a visit, and bulk is the most that they buy of one.
CREATE OR REPLACE TEMP TABLE grocery_segments AS
FROM (VALUES
    ('Student',      [0, 5],       23,  2,  19000,  4, 2, ['Snacks', 'Frozen', 'Beverages'],  ['Seafood', 'Produce']),
    ('Professional', [1, 4, 8],    34,  8, 128000,  6, 2, ['Deli', 'Seafood', 'Beer & Wine'], ['Frozen', 'Pantry']),
    ('Family',       [2, 6, 9],    43, 10,  84000, 13, 4, ['Dairy', 'Meat', 'Household'],     ['Beer & Wine']),
    ('Retiree',      [3, 7],       73, 11,  46000,  7, 1, ['Bakery', 'Produce', 'Pantry'],    ['Snacks', 'Beverages'])
) AS segments(segment, tenths, age, age_spread, income, picks, bulk, likes, avoids);

CREATE OR REPLACE TEMP TABLE grocery_shoppers AS
WITH towns AS (
    SELECT list(market_id ORDER BY market_id) AS by_size FROM grocery_markets, range(size)
)
SELECT
    n::INTEGER AS customer_id,
    grocery_pick(n, 'home', by_size) AS home,
    round(age + age_spread * grocery_bell(n, 'age')) AS age,
    round(income * (1 + 0.35 * grocery_bell(n, 'income')), -2) AS income,
    segment,
    picks,
    bulk
FROM generate_series(1, $customers) AS numbers(n)
JOIN grocery_segments ON n % 10 IN tenths
CROSS JOIN towns;

INSERT INTO customer
SELECT
    customer_id,
    grocery_pick(customer_id, 'first name', [
        'Aaron', 'Aisha', 'Alice', 'Amara', 'Andre', 'Anna', 'Ben', 'Bianca', 'Carlos', 'Carol', 'Chloe', 'Daniel',
        'Darius', 'Deborah', 'Diego', 'Elena', 'Eli', 'Emma', 'Farah', 'Frank', 'Grace', 'Hana', 'Henry', 'Imani',
        'Isaac', 'Ivy', 'Jamal', 'James', 'Joan', 'Jorge', 'Julia', 'Kenji', 'Laura', 'Leo', 'Lucia', 'Marcus',
        'Maria', 'Maya', 'Mei', 'Nadia', 'Noah', 'Nora', 'Oliver', 'Omar', 'Paul', 'Priya', 'Rachel', 'Ravi',
        'Rosa', 'Ruth', 'Sam', 'Sofia', 'Tariq', 'Tessa', 'Thomas', 'Valerie', 'Victor', 'Walter', 'Yara', 'Zoe'
    ]) || ' ' || grocery_pick(customer_id, 'last name', [
        'Abbott', 'Ahmed', 'Alvarez', 'Baker', 'Bennett', 'Brooks', 'Campbell', 'Castillo', 'Chen', 'Cohen', 'Cruz',
        'Dawson', 'Diaz', 'Ellis', 'Fischer', 'Flores', 'Foster', 'Garcia', 'Greene', 'Gupta', 'Hansen', 'Hayes',
        'Hughes', 'Ito', 'Jackson', 'Jensen', 'Kelly', 'Khan', 'Kim', 'Kowalski', 'Larson', 'Lee', 'Lopez', 'Meyer',
        'Morales', 'Murphy', 'Nguyen', 'Novak', 'Okafor', 'Olson', 'Ortiz', 'Park', 'Patel', 'Porter', 'Quinn',
        'Reed', 'Rivera', 'Romano', 'Sato', 'Schmidt', 'Shah', 'Silva', 'Sullivan', 'Torres', 'Tran', 'Turner',
        'Walker', 'Wong', 'Wright', 'Young'
    ]),
    age,
    income,
    segment
FROM grocery_shoppers
ORDER BY customer_id;
