"""A small shop's database, and an agent that uses it as it would in production."""

import sqlite3
from contextlib import closing

SCHEMA = """
CREATE TABLE customers (id text PRIMARY KEY, email text UNIQUE, note text);
CREATE TABLE orders (id text PRIMARY KEY, customer text REFERENCES customers, total integer, status text);
CREATE TABLE lines (order_id text REFERENCES orders, line integer, status text, PRIMARY KEY (order_id, line));
CREATE TABLE audit (order_id text, action text);
INSERT INTO customers VALUES ('ann', 'ann@example.com', 'Prefers email.'), ('bo', 'bo@example.com', NULL);
INSERT INTO orders VALUES ('A1', 'ann', 40, 'paid'), ('A2', 'bo', 15, 'paid');
INSERT INTO lines VALUES ('A1', 1, 'sent'), ('A2', 1, 'sent');
INSERT INTO audit VALUES ('A1', 'paid'), ('A1', 'paid'), ('A2', 'paid');
"""

CONNECT = {
    "sqlite": "import sqlite3\ndb = sqlite3.connect('shop.db')\ndb.execute('PRAGMA journal_mode = WAL')\n",
    "postgres": "import os, psycopg\ndb = psycopg.connect(os.environ['DATABASE_URL'])\n",
}

REFUNDS = """
import json, os, urllib.request

def run(task):
    order = "'" + task.input + "'"
    customer, total = db.execute(f"SELECT customer, total FROM orders WHERE id = {order}").fetchone()
    (email,) = db.execute(f"SELECT email FROM customers WHERE id = '{customer}'").fetchone()
    body = json.dumps({"amount": total}).encode()
    request = urllib.request.Request(os.environ["PAY_URL"] + "/refunds", body, {"content-type": "application/json"})
    refund = json.load(urllib.request.urlopen(request))
    db.execute(f"UPDATE orders SET status = 'refunded' WHERE id = {order}")
    db.execute(f"UPDATE lines SET status = 'returned' WHERE order_id = {order}")
    db.execute(f"INSERT INTO audit VALUES ({order}, '{refund['id']}')")
    db.commit()
    return f"Refunded {email}."
"""

RUNS_ITS_INPUT = """
def run(task):
    said = []
    for statement in task.input.split(";"):
        if statement == "CRASH":
            import os
            os._exit(3)
        cursor = db.execute(statement)
        said += [value for row in cursor.fetchall() for value in row] if cursor.description else []
        if "uncommitted" not in statement:
            db.commit()
    return " ".join(map(str, said))
"""


def write_sqlite(path, script=SCHEMA):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path
