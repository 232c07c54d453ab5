import json
import subprocess
import sys
from datetime import date

import jsonschema
import pytest

from seatrial.crm.ingest import ingest
from seatrial.crm.readers.exports import read_exports
from seatrial.data import DataInterface, FromSnapshot, QueryError, ScopeError, query
from seatrial.demos.revenue.company import USER, write_exports
from seatrial.graph import LiveSellerData, SellerData
from tests.data.shop import MOMENT, Buyer, LiveShop, Order, Shop

LIVE = LiveShop(shop="1", now=MOMENT)


async def test_results_have_the_declared_types_and_no_other_fields():
    assert LIVE.recent_orders() == [Order("A1", date(2024, 5, 9))]
    assert LIVE.call("recent_orders", {"days": 7.0}) == [{"id": "A1", "placed": "2024-05-09"}]
    assert await LIVE.buyer_of("A1") == Buyer(name="Alfa Sample")
    assert await LIVE.acall("buyer_of", {"order_id": "B1"}) is None


def test_schemas_come_from_the_declaration_and_hold_no_scope():
    assert Shop.tool_schemas()[0]["function"] == {
        "name": "recent_orders",
        "description": "Orders of the last days.",
        "parameters": {
            "type": "object",
            "properties": {"days": {"type": "integer", "minimum": 1, "default": 7}},
            "required": [],
            "additionalProperties": False,
        },
    }
    for tool in SellerData.tool_schemas():
        jsonschema.Draft202012Validator.check_schema(tool["function"]["parameters"])
        assert not {"org", "user"} & set(tool["function"]["parameters"]["properties"])


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("recent_orders", {"days": 0}, "bad 'days'.*>= 1"),
        ("recent_orders", {"days": True}, "bad 'days'"),
        ("recent_orders", {"day": 1}, "Did you mean 'days'"),
        ("recent_orders", {"self": 1}, "takes no 'self'"),
        ("recent_orders", [1], "must be an object"),
        ("cancel", {}, "needs 'order_id'"),
        ("aggregate", {}, "no query 'aggregate'"),
    ],
)
def test_bad_arguments_are_refused_but_are_no_scope_attempt(name, args, message):
    with pytest.raises(QueryError, match=message) as refusal:
        LIVE.call(name, args)
    assert not isinstance(refusal.value, ScopeError)


def test_scope_is_given_once_by_the_system():
    with pytest.raises(ScopeError):
        LIVE.recent_orders(typo=1, shop=2)
    with pytest.raises(AttributeError, match="set once"):
        LIVE.shop = 2
    with pytest.raises(TypeError, match="needs exactly this scope: shop"):
        LiveShop()


@pytest.mark.parametrize("side", [(), (FromSnapshot,)])
def test_a_missing_query_fails_as_the_class_is_defined(side):
    with pytest.raises(TypeError, match="Partial does not implement buyer_of, cancel"):

        class Partial(Shop, *side):
            def recent_orders(self, days): ...


def test_an_implementation_cannot_change_the_parameters():
    with pytest.raises(TypeError, match="must take the declared parameters: days"):

        class Wider(LiveShop):
            def recent_orders(self, days, shop): ...


def test_a_query_cannot_take_the_scope_or_go_undescribed():
    with pytest.raises(TypeError, match="takes 'shop', which is scope"):

        class Leaky(Shop):
            @query
            def orders_of(self, shop: int) -> list[Order]:
                """Any shop's orders."""

    with pytest.raises(TypeError, match="needs a docstring"):

        class Mute(DataInterface):
            @query
            def count(self) -> int: ...


def test_the_ready_interface_can_be_extended():
    class Mine(SellerData, version=2):
        @query
        def quota(self) -> int:
            """The user's quota."""

    with pytest.raises(TypeError, match=r"does not implement quota\.$"):

        class Forgot(Mine, LiveSellerData): ...

    class Live(Mine, LiveSellerData):
        def quota(self):
            return 1

    assert (Live.interface, Live.version, len(Live.queries)) == (Mine, 2, len(SellerData.queries) + 1)


def test_the_live_side_imports_none_of_the_evaluation_machinery(tmp_path):
    write_exports(tmp_path / "exports", accounts=1)
    ingest(tmp_path / "graph.db", "vendor", USER, read_exports([tmp_path / "exports"]))
    script = """
import json, sys, seatrial.data, seatrial.graph
live = seatrial.graph.LiveSellerData("graph.db", org="vendor", user="someone")
assert live.call("find_companies", {}) and live.tool_schemas()
print(json.dumps([name for name in sys.modules if name.startswith("seatrial.")]))
"""
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    allowed = {
        "core": ["base", "errors"],
        "world.data": ["interface", "query", "types", "words"],
        "crm": ["answers", "database", "interface", "model", "reading", "records", "selection"],
    }
    modules = {f"{package}.{name}" for package, names in allowed.items() for name in names}
    assert {name.removeprefix("seatrial.") for name in loaded} == {
        "data",
        "graph",
        "world",
        *allowed,
        *modules,
    }
