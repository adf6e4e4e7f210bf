-- The sample shop of `leine demo`, for SQLite. Every value is made up.
BEGIN;

CREATE TABLE customers (
    id    INTEGER PRIMARY KEY,
    name  TEXT NOT NULL,
    email TEXT NOT NULL,
    iban  TEXT
);
INSERT INTO customers VALUES
    (1, 'Alpine Bikes', 'accounts@alpine-bikes.example', 'DE00100000000000000001'),
    (2, 'Café Linde', 'hello@cafe-linde.example', NULL),
    (3, 'Harbour Books', 'orders@harbour-books.example', 'DE00100000000000000003');

CREATE TABLE orders (
    id             INTEGER PRIMARY KEY,
    customer_id    INTEGER NOT NULL REFERENCES customers,
    status         TEXT NOT NULL CHECK (status IN ('paid', 'shipped', 'refunded')),
    total_cents    INTEGER NOT NULL,
    refunded_cents INTEGER NOT NULL DEFAULT 0,
    note           TEXT
);
CREATE INDEX orders_by_customer ON orders (customer_id);
INSERT INTO orders (id, customer_id, status, total_cents, note) VALUES
    (1001, 1, 'shipped', 12900, NULL),
    (1002, 2, 'shipped', 2450, 'Leave at the back door'),
    (1003, 3, 'shipped', 4990, 'Fragile'),
    (1004, 1, 'paid', 8800, NULL),
    (1005, 3, 'shipped', 1575, NULL);

-- Larger than `scan_rows`, so it may be read through its index only.
CREATE TABLE page_views (
    id          INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL,
    path        TEXT NOT NULL
);
CREATE INDEX page_views_by_customer ON page_views (customer_id);
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 20000)
INSERT INTO page_views SELECT n, n % 3 + 1, iif(n % 10, '/products/' || (n % 97), '/cart') FROM numbers;

CREATE TABLE salaries (role TEXT PRIMARY KEY, cents INTEGER NOT NULL);
INSERT INTO salaries VALUES ('support', 4200000), ('warehouse', 3900000);

-- guard.toml does not list it, so for the agent it does not exist.
CREATE TABLE api_keys (service TEXT PRIMARY KEY, token TEXT NOT NULL);
INSERT INTO api_keys VALUES ('payments', 'not-a-real-key');

COMMIT;
