-- Slice: fix one dimension at one value, and look at the others.

-- The year 2026, by region and category.
SELECT region, category, sum(sales_amt) AS revenue
FROM sales
JOIN market USING (market_id)
JOIN product USING (product_id)
JOIN time USING (time_id)
WHERE year = 2026
GROUP BY region, category
ORDER BY region, category;

-- Any dimension can be the one that is fixed: what do students buy most?
SELECT product.name, sum(quantity) AS units
FROM sales
JOIN product USING (product_id)
JOIN customer USING (customer_id)
WHERE segment = 'Student'
GROUP BY product.name
ORDER BY units DESC, product.name
LIMIT 10;
