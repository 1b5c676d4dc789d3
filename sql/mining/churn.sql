-- A churn model: which of the seafood counter's customers will stop buying there?
-- This file runs on the grocery star that `rolap demo` generates.

-- A row for each customer and year in whose first half they bought seafood. The features come from that half alone,
-- and the target from the next, so nothing of the answer leaks into the question.
CREATE OR REPLACE TEMP TABLE habits AS
SELECT
    customer_id,
    year,
    segment,
    age,
    income,
    count(*) FILTER (quarter <= 2) AS purchases,
    count(*) FILTER (quarter <= 2 AND category = 'Seafood') AS seafood_purchases,
    count(*) FILTER (quarter > 2 AND category = 'Seafood') = 0 AS churned
FROM sales
JOIN customer USING (customer_id)
JOIN product USING (product_id)
JOIN time USING (time_id)
GROUP BY ALL
HAVING seafood_purchases > 0;

-- Learn from the earlier years. Fewer leave than stay, so weigh the two classes alike.
CREATE OR REPLACE TEMP TABLE churn_model AS
FROM decision_tree(
    (FROM habits WHERE year < 2026),
    target := 'churned', exclude := ['customer_id', 'year'], class_weight := 'balanced',
    max_depth := 2, min_leaf_size := 25
);

-- Customers with low incomes drift away. They are mostly students and retirees, who buy little seafood.
FROM model_rules(churn_model);

-- Test it on the year that it has not seen. A ROC area of 0.5 would be guessing.
FROM evaluate(churn_model, (FROM habits WHERE year = 2026)) WHERE class;

-- Any other trainer can be tried the same way.
FROM cross_validate(habits, algorithm := 'naive_bayes', target := 'churned', exclude := ['customer_id', 'year'])
WHERE metric = 'roc_area' AND class;

-- Predictions are rows like any others: roll them up, to see where an offer is needed.
SELECT segment, count(*) AS customers, count(*) FILTER (prediction) AS at_risk, count(*) FILTER (churned) AS lost
FROM predict(churn_model, (FROM habits WHERE year = 2026))
GROUP BY ROLLUP (segment)
ORDER BY segment NULLS LAST;
