-- Fills the tables of docs/migrations.md, and makes their twins, for shop.pgbench.  :customers is a multiple of 4.
INSERT INTO customer (name) SELECT md5(n::text) FROM generate_series(1, :customers) n;
INSERT INTO orders (customer_id, placed, total)
SELECT n % :customers + 1, timestamptz '2025-10-01' + n % 900 * interval '1 day', n % 10000 / 100.0
FROM generate_series(0, 4 * :customers - 1) n;

CREATE SCHEMA twin;
CREATE SEQUENCE twin.transactions;
CREATE TABLE twin.customer AS TABLE customer;
CREATE TABLE twin.orders AS TABLE orders;
ALTER TABLE twin.customer ADD PRIMARY KEY (id);
ALTER TABLE twin.orders ADD PRIMARY KEY (id), ADD FOREIGN KEY (customer_id) REFERENCES twin.customer ON DELETE CASCADE;
CREATE INDEX ON twin.orders (customer_id);
ANALYZE customer, orders, twin.customer, twin.orders;
