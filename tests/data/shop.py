"""A user's own interface, with each kind of query and result type."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from pydantic import BaseModel

from seatrial.data import DataInterface, FromSnapshot, Meta, Scope, action, query

MOMENT = datetime(2024, 5, 10, 12, tzinfo=UTC)
ORDERS = [
    {
        "id": "A1",
        "shop": 1,
        "buyer": "Alfa Sample",
        "placed": "2024-05-09",
        "note": "Call Alfa. Ask alfa@a.example",
    },
    {
        "id": "A2",
        "shop": 1,
        "buyer": "Kilo Specimen",
        "placed": "2024-03-01",
        "note": "SAMPLE, Alfa wants a sample",
    },
    {"id": "B1", "shop": 2, "buyer": "Lima Placeholder", "placed": "2024-05-09", "note": ""},
]


@dataclass
class Order:
    id: str
    placed: date


class Buyer(BaseModel):
    name: str


class Shop(DataInterface, version=2):
    shop: Scope[int]

    @query
    def recent_orders(self, days: Annotated[int, Meta(ge=1)] = 7) -> list[Order]:
        """Orders of the last days."""

    @query
    async def buyer_of(self, order_id: str) -> Buyer | None:
        """Who placed an order."""

    @action
    def cancel(self, order_id: str) -> bool:
        """Cancel an order."""


class LiveShop(Shop):
    def aggregate(self):
        return {"orders": [row for row in ORDERS if row["shop"] == self.shop]}

    def recent_orders(self, days):
        return [
            row for row in self.aggregate()["orders"] if row["placed"] >= f"{self.now - timedelta(days):%F}"
        ]

    async def buyer_of(self, order_id):
        await asyncio.sleep(0)
        return next(
            (Buyer(name=row["buyer"]) for row in self.aggregate()["orders"] if row["id"] == order_id), None
        )

    def cancel(self, order_id):
        raise SystemExit("a real order was cancelled")


class SnapshotShop(Shop, FromSnapshot):
    def recent_orders(self, days):
        return [row for row in self.tables["orders"] if row["placed"] >= f"{self.now - timedelta(days):%F}"]

    async def buyer_of(self, order_id):
        row = self.tables["orders"].get(order_id)
        return row and {"name": row["buyer"]}

    def cancel(self, order_id):
        return bool(self.tables["orders"].delete(order_id))


class DriftedShop(SnapshotShop):
    def recent_orders(self, days):
        return list(self.tables["orders"])
