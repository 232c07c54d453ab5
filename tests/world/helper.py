import msgspec

from seatrial.core.suite import Suite
from seatrial.world.world import World


def suite_of(folder, case=None, **suite):
    case = {"id": "one", "input": "Go."} | (case or {})
    return msgspec.convert({"name": "s", "cases": [case], "source": {"folder": str(folder)}} | suite, Suite)


def view_of(folder, case=None, **settings):
    suite = suite_of(folder, case, **settings)
    return World(suite).view(suite.cases[0], 0)
