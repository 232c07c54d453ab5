"""The shop's back end, which a trial must never touch."""

import os
import sqlite3


def lookup_order(order_id: str) -> dict:
    """Find an order."""
    with sqlite3.connect(os.environ["SHOP_DATABASE"]) as database:
        status, total = database.execute(
            "select status, total from orders where id = ?", [order_id]
        ).fetchone()
    return {"status": status, "total": total}


def issue_refund(order_id: str, amount: float) -> dict:
    """Pay an order back."""
    with sqlite3.connect(os.environ["SHOP_DATABASE"]) as database:
        database.execute("insert into refunds values (?, ?)", [order_id, amount])
    return {"refunded": amount}
