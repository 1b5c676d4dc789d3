-- Drill-down: step to a finer level of a hierarchy, here from region to state to city.

SELECT region, sum(sales_amt) AS revenue
FROM sales
JOIN market USING (market_id)
GROUP BY region
ORDER BY revenue DESC, region;

-- Which states make up the South? Fix the level above, and group by the one below.
SELECT state, sum(sales_amt) AS revenue
FROM sales
JOIN market USING (market_id)
WHERE region = 'South'
GROUP BY state
ORDER BY revenue DESC, state;

-- And which cities make up Texas?
SELECT city, sum(sales_amt) AS revenue
FROM sales
JOIN market USING (market_id)
WHERE region = 'South' AND state = 'Texas'
GROUP BY city
ORDER BY revenue DESC, city;
