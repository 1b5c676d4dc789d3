-- Dice: keep some values of several dimensions, which cuts a smaller cube out of the whole.

-- Two regions, two categories and the second half of 2026.
SELECT region, category, quarter, sum(quantity) AS units, sum(sales_amt) AS revenue
FROM sales
JOIN market USING (market_id)
JOIN product USING (product_id)
JOIN time USING (time_id)
WHERE region IN ('Northeast', 'West')
  AND category IN ('Bakery', 'Dairy')
  AND year = 2026
  AND quarter BETWEEN 3 AND 4
GROUP BY region, category, quarter
ORDER BY region, category, quarter;
