-- The tables that fastapi_app.py reads, and two people to try it with: sqlite3 shop.db < shop.sql
CREATE TABLE users (name TEXT PRIMARY KEY, token TEXT UNIQUE NOT NULL, staff BOOLEAN NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, total INTEGER NOT NULL, refunded INTEGER NOT NULL);
INSERT INTO users VALUES ('ann', 'ann-token', FALSE), ('olga', 'olga-token', TRUE);
INSERT INTO orders VALUES (1042, 'ann', 178, 0);
