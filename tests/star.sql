-- A bookshop's star, small enough to add up by hand, in which every awkward case has a row.

CREATE TABLE shop (shop_id INTEGER, town VARCHAR, county VARCHAR, region VARCHAR);
INSERT INTO shop VALUES
    (10, 'Whitby',  'Yorkshire', 'North'),
    (11, 'Ripon',   'Yorkshire', 'North'),  -- a second shop in one county
    (20, 'Truro',   'Cornwall',  'South'),
    (30, 'Lerwick', 'Shetland',  NULL),     -- a real shop with no region, unlike an orphan's padding
    (40, 'Rye',     'Sussex',    'South');  -- has sold nothing

CREATE TABLE book (book_id INTEGER, title VARCHAR, genre VARCHAR, price DECIMAL(6, 2));
INSERT INTO book VALUES
    (1, 'Emma',    'novel',  7.99),
    (2, 'Dracula', 'novel',  5.50),
    (3, 'Odes',    'poetry', 12.00);

CREATE TABLE calendar (day_id INTEGER, day DATE, week INTEGER, month INTEGER, quarter INTEGER, year INTEGER);
INSERT INTO calendar VALUES
    (1, '2019-12-30', 1,  12, 4, 2019),     -- one week across two months and two years
    (2, '2020-01-01', 1,  1,  1, 2020),
    (3, '2020-01-04', 1,  1,  1, 2020),
    (4, '2020-02-29', 9,  2,  1, 2020),
    (5, '2020-04-15', 16, 4,  2, 2020);     -- no sales yet

CREATE TABLE sales (
    receipt INTEGER, shop_id INTEGER, book_id INTEGER, day_id INTEGER, reader_id INTEGER,
    copies INTEGER, paid DECIMAL(8, 2)
);
INSERT INTO sales VALUES
    (1,  10,   1,    1,    7,    2,    15.98),
    (2,  10,   2,    2,    -4,   6,    33.00),  -- a negative id
    (3,  10,   1,    3,    7,    NULL, NULL),   -- NULL measures
    (4,  10,   3,    3,    8,    4,    48.00),
    (5,  11,   1,    1,    8,    1,    7.99),
    (6,  20,   2,    1,    7,    2,    11.00),  -- a reader and a number of copies seen in another shop
    (7,  20,   3,    4,    9,    1,    9.60),
    (8,  30,   3,    NULL, NULL, 3,    36.00),  -- NULL keys
    (9,  NULL, 1,    2,    9,    5,    39.95),
    (10, 99,   2,    3,    8,    1,    5.50),   -- an orphan
    (11, 20,   NULL, 4,    -4,   2,    0.01);
