-- Materialized views for Mondrian's FoodMart, whose sales_fact_1997 has 86,837 rows.
-- A view that is keyed by a foreign key answers for every column of that dimension, by joining back to it.

-- Anything by time, store and promotion.
CREATE MATERIALIZED VIEW store_days AS
SELECT time_id, store_id, promotion_id,
       sum(unit_sales) AS units, sum(store_sales) AS revenue, sum(store_cost) AS cost,
       count(f.product_id) AS lines, count(DISTINCT f.customer_id) AS customers,
       sum(CASE WHEN promotion_id = 0 THEN 0 ELSE store_sales END) AS promoted_revenue
FROM sales_fact_1997 AS f
GROUP BY ALL;

-- The same, and by customer: a row for each visit to a store.
CREATE MATERIALIZED VIEW visits AS
SELECT customer_id, time_id, store_id, promotion_id,
       sum(unit_sales) AS units, sum(store_sales) AS revenue, sum(store_cost) AS cost,
       count(f.product_id) AS lines, count(DISTINCT f.customer_id) AS customers
FROM sales_fact_1997 AS f
GROUP BY ALL;

-- Single products and brands, by store.
CREATE MATERIALIZED VIEW store_products AS
SELECT f.product_id, store_id, the_year,
       sum(unit_sales) AS units, sum(store_sales) AS revenue, sum(store_cost) AS cost,
       count(f.product_id) AS lines, count(DISTINCT f.customer_id) AS customers
FROM sales_fact_1997 AS f
JOIN time_by_day USING (time_id)
GROUP BY ALL;

-- Classes of product, by store, promotion and month.
CREATE MATERIALIZED VIEW class_months AS
SELECT product_family, product_department, product_category, product_subcategory,
       store_id, promotion_id, the_year, quarter, month_of_year,
       sum(unit_sales) AS units, sum(store_sales) AS revenue, sum(store_cost) AS cost,
       count(f.product_id) AS lines, count(DISTINCT f.customer_id) AS customers
FROM sales_fact_1997 AS f
JOIN time_by_day USING (time_id)
JOIN product USING (product_id)
JOIN product_class USING (product_class_id)
GROUP BY ALL;

-- Classes of product, by where their buyers live.
CREATE MATERIALIZED VIEW class_cities AS
SELECT product_family, product_department, product_category, product_subcategory,
       country, state_province, city, the_year, quarter,
       sum(unit_sales) AS units, sum(store_sales) AS revenue, sum(store_cost) AS cost,
       count(f.product_id) AS lines, count(DISTINCT f.customer_id) AS customers
FROM sales_fact_1997 AS f
JOIN time_by_day USING (time_id)
JOIN customer USING (customer_id)
JOIN product USING (product_id)
JOIN product_class USING (product_class_id)
GROUP BY ALL;

-- Classes of product, by who their buyers are.
CREATE MATERIALIZED VIEW class_demographics AS
SELECT product_family, product_department, product_category, product_subcategory,
       gender, marital_status, education, the_year, quarter,
       sum(unit_sales) AS units, sum(store_sales) AS revenue, sum(store_cost) AS cost,
       count(f.product_id) AS lines, count(DISTINCT f.customer_id) AS customers
FROM sales_fact_1997 AS f
JOIN time_by_day USING (time_id)
JOIN customer USING (customer_id)
JOIN product USING (product_id)
JOIN product_class USING (product_class_id)
GROUP BY ALL;

-- Families of product, by customer, store and month.
CREATE MATERIALIZED VIEW family_customers AS
SELECT product_family, customer_id, store_id, the_year, quarter, month_of_year,
       sum(unit_sales) AS units, sum(store_sales) AS revenue, sum(store_cost) AS cost,
       count(f.product_id) AS lines, count(DISTINCT f.customer_id) AS customers
FROM sales_fact_1997 AS f
JOIN time_by_day USING (time_id)
JOIN product USING (product_id)
JOIN product_class USING (product_class_id)
GROUP BY ALL;

-- Single products by store and month. Few sales share all three, so this one saves little: it is the only view
-- with more than two fifths of the fact table's rows.
CREATE MATERIALIZED VIEW product_months AS
SELECT f.product_id, store_id, promotion_id, the_year, quarter, month_of_year,
       sum(unit_sales) AS units, sum(store_sales) AS revenue, sum(store_cost) AS cost,
       count(f.product_id) AS lines
FROM sales_fact_1997 AS f
JOIN time_by_day USING (time_id)
GROUP BY ALL;
