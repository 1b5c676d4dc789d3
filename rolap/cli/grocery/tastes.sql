-- What a segment buys in a region in a month, as a shelf of 4,096 slots. The more a product is wanted, the more
-- slots it fills, so a shopper need only reach for a slot at random. Weights are whole numbers, whose sums don't
-- depend on the order of adding.
CREATE OR REPLACE TEMP TABLE grocery_demand AS
WITH weights AS (
    SELECT
        month,
        segment,
        region,
        product_id,
        popularity
            * coalesce([40, 20, 9, 5, 4, 3, 3][1 + least(abs(month - peak), 12 - abs(month - peak))], 10)
            * CASE WHEN fans IS NULL THEN 2 WHEN fans IN (region, segment) THEN 6 ELSE 1 END
            * CASE WHEN category IN likes THEN 5 WHEN category IN avoids THEN 1 ELSE 2 END AS weight
    FROM grocery_products, grocery_segments, (SELECT DISTINCT region FROM market), range(1, 13) AS months(month)
),
running AS (
    SELECT *, sum(weight) OVER (shelf ORDER BY product_id)::BIGINT AS so_far, sum(weight) OVER shelf::BIGINT AS total
    FROM weights
    WINDOW shelf AS (PARTITION BY month, segment, region)
)
SELECT month, segment, region, product_id, range(4096 * (so_far - weight) // total, 4096 * so_far // total) AS slots
FROM running;

-- Things that are bought together. A meal belongs to some months, or to all of them.
CREATE OR REPLACE TEMP TABLE grocery_meals AS
SELECT meal_id, months, product_id
FROM (VALUES
    (0,  NULL,            ['Spaghetti', 'Marinara Sauce', 'Parmesan']),
    (1,  NULL,            ['Taco Shells', 'Ground Beef', 'Cheddar Cheese', 'Sour Cream']),
    (2,  NULL,            ['Peanut Butter', 'Strawberry Jam', 'White Bread']),
    (3,  NULL,            ['Pancake Mix', 'Maple Syrup', 'Bacon']),
    (4,  NULL,            ['Bagels', 'Cream Cheese', 'Smoked Salmon']),
    (5,  NULL,            ['Tortilla Chips', 'Salsa', 'Avocados', 'Limes']),
    (6,  NULL,            ['Corn Flakes', 'Whole Milk', 'Bananas']),
    (7,  NULL,            ['Diapers', 'Baby Wipes']),
    (8,  [5, 6, 7, 8, 9], ['Hot Dogs', 'Hot Dog Buns', 'Mustard', 'Charcoal']),
    (9,  [6, 7, 8],       ['Graham Crackers', 'Marshmallows', 'Milk Chocolate Bar']),
    (10, [11],            ['Whole Turkey', 'Cranberry Sauce', 'Sweet Potatoes', 'Pumpkin Pie']),
    (11, [11, 12],        ['Flour', 'Sugar', 'Butter', 'Large Eggs'])
) AS meals(meal_id, months, ingredients)
JOIN product ON name IN ingredients;
