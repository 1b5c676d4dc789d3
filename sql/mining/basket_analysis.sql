-- Basket analysis: what do shoppers buy together?
-- This runs in rolap, on the grocery star that `rolap demo` generates. The generator plants a dozen meals in it.

-- Maximal itemsets are the largest groups that are still frequent. The everyday meals come out whole.
SELECT items, count, round(100 * support, 2) AS percent
FROM frequent_itemsets((FROM sales JOIN product USING (product_id)),
                       basket := 'basket_id', item := 'name', min_support := 0.015, kind := 'maximal')
WHERE len(items) >= 3
ORDER BY count DESC, items;

-- Popular products meet by chance too. Lift tells the two apart: it is 1 for products that have nothing in common.
SELECT antecedent, consequent, count, round(confidence, 2) AS confidence, round(lift, 1) AS lift
FROM association_rules((FROM sales JOIN product USING (product_id)),
                       basket := 'basket_id', item := 'name', min_support := 0.02, min_confidence := 0.5, max_size := 2)
WHERE lift > 5
ORDER BY lift DESC, antecedent, consequent;

-- Each cell of a cube can be mined on its own. Which meals belong to a season?
WITH meals AS (
    SELECT list_sort(antecedent || consequent) AS items, list(DISTINCT month ORDER BY month) AS months
    FROM association_rules((FROM sales JOIN product USING (product_id) JOIN time USING (time_id)),
                           basket := 'basket_id', item := 'name', min_support := 0.016, min_confidence := 0.7,
                           partition_by := ['month'])
    WHERE len(antecedent) >= 2
    GROUP BY items
)
SELECT items, months
FROM meals AS meal
WHERE len(months) <= 6
  AND NOT EXISTS (FROM meals AS larger WHERE larger.items <> meal.items AND list_has_all(larger.items, meal.items))
ORDER BY months, items;

-- Any level of the product hierarchy can be the item.
SELECT antecedent, consequent, round(confidence, 2) AS confidence, round(lift, 2) AS lift
FROM association_rules((FROM sales JOIN product USING (product_id)),
                       basket := 'basket_id', item := 'category', min_support := 0.05, min_confidence := 0.2,
                       max_size := 2)
ORDER BY lift DESC, antecedent, consequent
LIMIT 10;

-- With several item columns, a rule can join dimensions. Which products give away a shopper's region?
SELECT antecedent[1] AS product, consequent[1] AS region, count, round(lift, 1) AS lift
FROM association_rules((FROM sales JOIN product USING (product_id) JOIN market USING (market_id)),
                       basket := 'basket_id', item := ['name', 'region'], min_support := 0.005, max_size := 2)
WHERE region LIKE 'region=%' AND lift > 1.8
ORDER BY region, lift DESC, product;
