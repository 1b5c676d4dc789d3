-- CUBE: group by every subset of the columns at once.

-- Four groupings: by region and category, by region, by category, and the grand total. NULL stands for "all".
SELECT region, category, sum(sales_amt) AS revenue
FROM sales
JOIN market USING (market_id)
JOIN product USING (product_id)
GROUP BY CUBE (region, category)
ORDER BY region NULLS LAST, category NULLS LAST;

-- grouping() is 1 where a column has been summed over, which tells a total from a NULL in the data.
SELECT
    CASE WHEN grouping(region) = 1 THEN 'All regions' ELSE region END AS place,
    CASE WHEN grouping(year) = 1 THEN 'All years' ELSE year::VARCHAR END AS period,
    sum(sales_amt) AS revenue
FROM sales
JOIN market USING (market_id)
JOIN time USING (time_id)
GROUP BY CUBE (region, year)
ORDER BY grouping(region), region, grouping(year), year;
