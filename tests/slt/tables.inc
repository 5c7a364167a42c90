# Two small tables with NULLs and repeated keys.

statement ok
CREATE TABLE a AS SELECT * FROM (VALUES (1, 1, 10.50, 'ab'), (2, 1, 20.00, 'Ab'), (3, 2, NULL, 'c'), (4, NULL, 10.00, NULL), (5, 3, -1.25, 'ab'), (6, NULL, 7.00, 'd')) v(id, k, x, s)

statement ok
CREATE TABLE b AS SELECT * FROM (VALUES (1, 1, 10), (2, 2, 20), (3, 2, 30), (4, NULL, 40), (5, 4, NULL)) v(id, k, y)
