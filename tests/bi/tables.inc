# Sales and their customers, with NULLs, ties, a customer with no sales and a sale with no customer.

statement ok
CREATE TABLE customers AS SELECT id, name::varchar(20), region, joined::date FROM (VALUES
  (1, '山田太郎', 'East', '2019-12-30'),
  (2, '佐藤花子', 'West', '2020-02-29'),
  (3, 'O''Neil', 'East', '2021-01-03'),
  (4, 'ana maría', NULL, NULL),
  (5, 'Zed_100%', 'North', '2023-07-01')
  ) AS v(id, name, region, joined)

statement ok
CREATE TABLE sales AS SELECT id, customer_id, category, quantity, price::numeric(10, 2),
  discount::double precision, returned, ordered::date, shipped::timestamp, paid::timestamptz
  FROM (VALUES
  (1, 1, 'Books', 2, 10.50, 0, false, '2023-12-31', '2024-01-02 08:15:30', '2023-12-31 15:30+00'),
  (2, 1, 'Games', 1, 59.99, 0.25, false, '2024-01-01', '2024-01-01 23:59:59.5', '2024-01-01 03:00+00'),
  (3, 2, 'Books', 5, 10.50, 0.125, true, '2024-02-29', '2024-03-04 12:00', '2024-02-29 23:00+00'),
  (4, 2, '家電', 1, 1299.00, NULL, false, '2024-03-10', NULL, '2024-03-10 07:30+00'),
  (5, 3, 'Games', 3, 19.95, 0.5, NULL, '2024-03-31', '2024-04-01 00:00', NULL),
  (6, NULL, 'Books', -1, 7.25, 0, true, '2024-07-04', '2024-07-09 17:45:10', '2024-07-04 12:00+00'),
  (7, 4, NULL, 0, NULL, 0, false, '2024-11-03', '2024-11-03 01:30', '2024-11-03 05:30+00'),
  (8, 1, '家電', 2, 249.50, 0.25, false, '2024-12-30', '2025-01-06 09:00', '2024-12-31 20:00+00')
  ) AS v(id, customer_id, category, quantity, price, discount, returned, ordered, shipped, paid)
