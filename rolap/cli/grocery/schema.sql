-- The grocery star: four dimensions around one fact table.

CREATE TABLE market (
    market_id INTEGER PRIMARY KEY,
    city      VARCHAR NOT NULL,
    state     VARCHAR NOT NULL,
    region    VARCHAR NOT NULL
);

CREATE TABLE product (
    product_id INTEGER PRIMARY KEY,
    name       VARCHAR NOT NULL,
    category   VARCHAR NOT NULL,
    price      DECIMAL(6, 2) NOT NULL
);

CREATE TABLE time (
    time_id  INTEGER PRIMARY KEY,  -- the date as a number: 20260314
    date     DATE NOT NULL,
    week     INTEGER NOT NULL,     -- of iso_year, which can differ from year around New Year's Day
    iso_year INTEGER NOT NULL,
    month    INTEGER NOT NULL,
    quarter  INTEGER NOT NULL,
    year     INTEGER NOT NULL
);

CREATE TABLE customer (
    customer_id INTEGER PRIMARY KEY,
    name        VARCHAR NOT NULL,
    age         INTEGER NOT NULL,
    income      INTEGER NOT NULL,  -- dollars a year
    segment     VARCHAR NOT NULL
);

-- A row is one product in one basket. A basket is one customer's visit to one market on one day.
CREATE TABLE sales (
    market_id   INTEGER,
    product_id  INTEGER,
    time_id     INTEGER,
    customer_id INTEGER,
    basket_id   INTEGER,
    quantity    INTEGER,
    sales_amt   DECIMAL(10, 2)  -- quantity times price, less any discount
);
