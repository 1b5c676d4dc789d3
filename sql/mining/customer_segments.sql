-- Customer segments: group the customers by who they are and how they shop, then place newcomers in those groups.
-- This runs in rolap, on the grocery star that `rolap demo` generates. Each customer there was made up as one of four
-- types, which customer.segment records. The clustering never sees that column, so it can be the check.

-- One row for each customer.
CREATE OR REPLACE TEMP TABLE shoppers AS
SELECT
    customer_id,
    age,
    income,
    count(*) / count(DISTINCT basket_id) AS items_per_visit,
    avg(quantity) AS units_per_item
FROM sales
JOIN customer USING (customer_id)
GROUP BY ALL;

-- How many segments are there? The mean silhouette is highest where rows sit best in their clusters.
-- Years and dollars can't be added, so each column is standardized.
SELECT k, round(avg(silhouette), 2) AS silhouette
FROM silhouette(
    (
        SELECT 3 AS k, * FROM kmeans(shoppers, k := 3, standardize := true)
        UNION ALL SELECT 4, * FROM kmeans(shoppers, k := 4, standardize := true)
        UNION ALL SELECT 5, * FROM kmeans(shoppers, k := 5, standardize := true)
    ),
    standardize := true, sample := 500, partition_by := ['k']
)
GROUP BY k
ORDER BY k;

-- Four it is. A model keeps the clusters, along with the scale that they were found on.
CREATE OR REPLACE TEMP TABLE segments AS
FROM cluster_model(shoppers, algorithm := 'kmeans', k := 4, standardize := true);

-- The average customer of each, in years and dollars again.
SELECT cluster, size, round(COLUMNS(* EXCLUDE (cluster, size)), 1)
FROM cluster_centers(segments)
ORDER BY cluster;

-- The check: each cluster is one of the four types.
SELECT prediction AS cluster, segment, count(*) AS customers
FROM predict(segments, shoppers)
JOIN customer USING (customer_id)
GROUP BY ALL
ORDER BY cluster, customers DESC;

-- A cluster is one more dimension of the sales. What does each favour, next to the customers as a whole?
WITH spending AS (
    SELECT
        prediction AS cluster,
        category,
        sum(sales_amt) / sum(sum(sales_amt)) OVER (PARTITION BY prediction)
            / (sum(sum(sales_amt)) OVER (PARTITION BY category) / sum(sum(sales_amt)) OVER ()) AS lift
    FROM sales
    JOIN product USING (product_id)
    JOIN predict(segments, shoppers) USING (customer_id)
    GROUP BY prediction, category
)
SELECT cluster, max_by(category, lift, 3) AS favourites
FROM spending
GROUP BY cluster
ORDER BY cluster;

-- Tomorrow's customers go into today's segments. Those who have not shopped yet are placed by what is known of them.
CREATE OR REPLACE TEMP TABLE newcomers AS
FROM (VALUES
    ('Maya Reed',   22,  17500,  4.5,  1.5),
    ('Walter Cruz', 78,  41000,  7.0,  1.0),
    ('Priya Novak', 41,  88000, 14.0,  2.4),
    ('Leo Tran',    33, 140000, NULL, NULL)
) AS newcomers(name, age, income, items_per_visit, units_per_item);

SELECT name, prediction AS cluster
FROM predict(segments, newcomers)
ORDER BY name;
