"""Declare an agent's queries once, and answer them live or from a snapshot. Safe to import in production."""

from msgspec import Meta

from seatrial.world.data.interface import DataInterface, FromSnapshot, Scope, action, query
from seatrial.world.data.query import QueryError, ScopeError

__all__ = ["DataInterface", "FromSnapshot", "Meta", "QueryError", "Scope", "ScopeError", "action", "query"]
