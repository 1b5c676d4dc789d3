-- Fuzzy sets: a customer is "high-income" to a degree, so no sharp line puts 79,900 on one side and 80,000 on the other.

-- Sales to high-income customers, by degree: 0 up to 60,000 a year, rising to 1 at 100,000. Any aggregate that holds
-- sum(sales_amt) by region, category and income (or customer_id) answers this, wherever the line is drawn.
SELECT
    region,
    category,
    sum(sales_amt) AS revenue,
    sum(sales_amt * fuzzy_trapezoid(income, 60000, 100000, 'inf', 'inf')) AS to_high_income
FROM sales
JOIN market USING (market_id)
JOIN product USING (product_id)
JOIN customer USING (customer_id)
GROUP BY CUBE (region, category)
ORDER BY region NULLS LAST, category NULLS LAST;

-- AND is the lesser degree, and NOT is one minus it: the share of each segment's sales that is young and not rich.
SELECT
    segment,
    sum(sales_amt * fuzzy_and(fuzzy_sigmoid(age, 30, -0.5), fuzzy_not(fuzzy_sigmoid(income, 50000, 0.0002))))
        / sum(sales_amt) AS young_and_not_rich
FROM sales
JOIN customer USING (customer_id)
GROUP BY ROLLUP (segment)
ORDER BY young_and_not_rich DESC;

-- fuzzify adds a column of degrees for each set. They need not add up to 1.
SELECT segment, avg(income_low) AS low, avg(income_middle) AS middle, avg(income_high) AS high
FROM fuzzify(customer, feature := 'income', sets := {
    'low': [0, 0, 25000, 45000],
    'middle': [30000, 55000, 80000],
    'high': {'sigmoid': [80000, 0.0001]}
})
GROUP BY segment
ORDER BY high DESC;

-- A set's support is the values that belong at all, and its kernel those that belong fully.
FROM fuzzy_sets(customer, feature := 'age', sets := {'about thirty': [26, 29, 31, 34]});
