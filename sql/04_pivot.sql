-- Pivot: turn the values of one dimension into columns, to read two dimensions as a cross-tab.

-- One filtered aggregate makes each column. Regional tastes stand out along the rows.
SELECT
    name,
    sum(quantity) FILTER (region = 'Midwest') AS midwest,
    sum(quantity) FILTER (region = 'Northeast') AS northeast,
    sum(quantity) FILTER (region = 'South') AS south,
    sum(quantity) FILTER (region = 'West') AS west
FROM sales
JOIN market USING (market_id)
JOIN product USING (product_id)
WHERE name IN ('Cheese Curds', 'Grits', 'Kombucha', 'Lobster Tails')
GROUP BY name
ORDER BY name;

-- PIVOT writes those columns for you. Here the seasons show.
SELECT *
FROM (
    SELECT name, quarter, sum(quantity) AS units
    FROM sales
    JOIN product USING (product_id)
    JOIN time USING (time_id)
    WHERE name IN ('Asparagus', 'Hot Cocoa Mix', 'Pumpkin Pie', 'Watermelon')
    GROUP BY name, quarter
)
PIVOT (sum(units) FOR quarter IN (1 AS q1, 2 AS q2, 3 AS q3, 4 AS q4))
ORDER BY name;
