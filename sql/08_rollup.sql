-- ROLLUP: subtotals along a hierarchy. It drops columns from the right, so n columns give n + 1 groupings.

-- Each state, then its region's subtotal, and the grand total last.
SELECT region, state, sum(sales_amt) AS revenue
FROM sales
JOIN market USING (market_id)
GROUP BY ROLLUP (region, state)
ORDER BY region NULLS LAST, state NULLS LAST;

-- Two ROLLUPs multiply: every level of one hierarchy against every level of the other.
SELECT year, quarter, region, sum(sales_amt) AS revenue
FROM sales
JOIN market USING (market_id)
JOIN time USING (time_id)
GROUP BY ROLLUP (year, quarter), ROLLUP (region)
ORDER BY year NULLS LAST, quarter NULLS LAST, region NULLS LAST;
