-- Aggregation: summarize the facts in sales by attributes of their dimensions.
-- These files run on the grocery star that `rolap demo` generates, in rolap or in plain DuckDB.

-- With no GROUP BY, the whole fact table becomes one row.
SELECT count(*) AS lines, sum(quantity) AS units, sum(sales_amt) AS revenue
FROM sales;

-- Join a dimension to group by what it knows.
SELECT category, sum(quantity) AS units, sum(sales_amt) AS revenue, round(avg(sales_amt), 2) AS average_sale
FROM sales
JOIN product USING (product_id)
GROUP BY category
ORDER BY revenue DESC, category;

-- A window over the groups compares each with the others: what share of a year's revenue does each region bring?
SELECT
    year,
    region,
    sum(sales_amt) AS revenue,
    round(100 * sum(sales_amt) / sum(sum(sales_amt)) OVER (PARTITION BY year), 1) AS percent_of_year
FROM sales
JOIN market USING (market_id)
JOIN time USING (time_id)
GROUP BY year, region
ORDER BY year, region;
