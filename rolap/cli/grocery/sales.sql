-- One month of sales.
INSERT INTO sales
WITH days AS (
    -- Saturdays and Sundays are listed more often, so more visits fall on them.
    SELECT row_number() OVER (ORDER BY time_id) - 1 AS lot, time_id, week
    FROM time, range(CASE WHEN isodow(date) >= 6 THEN 3 ELSE 2 END)
    WHERE year = $year AND month = $month
),
visits AS MATERIALIZED (
    -- Baskets average more than eight products, so these visits always fill the month with rows to spare.
    SELECT visit, time_id, week, market_id, region, customer_id, segment, picks, bulk
    FROM (SELECT ($year * 100 + $month)::BIGINT * 1000000000 + n AS visit FROM range($rows // 7 + 50) AS numbers(n))
    JOIN days ON lot = grocery_roll(visit, 'day', (SELECT count(*) FROM days))
    JOIN grocery_shoppers ON customer_id = 1 + grocery_roll(visit, 'customer', $customers)
    JOIN market ON market_id = CASE
        WHEN grocery_roll(visit, 'away from home', 20) > 0 THEN home
        ELSE 1 + grocery_roll(visit, 'market', (SELECT count(*) FROM market))
    END
),
reaches AS (
    SELECT visit, segment, region, unnest(range(1 + grocery_roll(visit, 'picks', 2 * picks - 1))) AS reach
    FROM visits
),
shelves AS (
    SELECT segment, region, product_id, unnest(slots) AS slot FROM grocery_demand WHERE month = $month
),
lines AS (
    SELECT visit, product_id
    FROM (SELECT *, grocery_roll(visit * 100 + reach, 'slot', 4096) AS slot FROM reaches)
    JOIN shelves USING (segment, region, slot)
    UNION
    -- About two visits in five are also for a meal, and one ingredient in seven is at home already.
    SELECT visit, product_id
    FROM visits
    JOIN grocery_meals ON meal_id = grocery_roll(visit, 'meal', 22)
    WHERE coalesce($month IN months, true) AND grocery_roll(visit * 1000 + product_id, 'at home', 7) > 0
),
kept AS (
    FROM lines ORDER BY visit, product_id LIMIT $rows
)
SELECT
    market_id,
    product_id,
    time_id,
    customer_id,
    (SELECT coalesce(max(basket_id), 0) FROM sales) + dense_rank() OVER (ORDER BY time_id, visit) AS basket_id,
    1 + grocery_roll(visit * 1000 + product_id, 'quantity', bulk) AS quantity,
    -- Every product is on offer about one week in ten.
    quantity * round(price * if(grocery_roll(($year * 100 + week) * 1000 + product_id, 'offer', 10) = 0, 0.8, 1), 2)
FROM kept
JOIN visits USING (visit)
JOIN product USING (product_id)
ORDER BY basket_id, product_id;
