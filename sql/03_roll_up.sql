-- Roll-up: step to a coarser level of a hierarchy, here from month to quarter to year.
-- Each answer can be added up from the one before, which is why one aggregate by month serves all three.

SELECT year, quarter, month, sum(sales_amt) AS revenue
FROM sales
JOIN time USING (time_id)
GROUP BY year, quarter, month
ORDER BY year, quarter, month;

SELECT year, quarter, sum(sales_amt) AS revenue
FROM sales
JOIN time USING (time_id)
GROUP BY year, quarter
ORDER BY year, quarter;

SELECT
    year,
    sum(sales_amt) AS revenue,
    round(100 * (sum(sales_amt) / lag(sum(sales_amt)) OVER (ORDER BY year) - 1), 1) AS percent_growth
FROM sales
JOIN time USING (time_id)
GROUP BY year
ORDER BY year;
