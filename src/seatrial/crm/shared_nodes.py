"""Opportunities and news, linked to the companies and contacts that they name."""

from collections.abc import Sequence

import msgspec

from seatrial.crm.directory import Directory
from seatrial.crm.layer import Layer, Stored, of_type
from seatrial.crm.model import News, Opportunity
from seatrial.crm.records import NewsRecord, OpportunityRecord


def shared_layer(directory: Directory, stored: Sequence[Stored]) -> Layer:
    """The directory's own layer, completed."""
    layer = directory.layer
    _add_opportunities(layer, directory, of_type(stored, OpportunityRecord))
    for id, item, _ in of_type(stored, NewsRecord):
        facts = {name: getattr(item, name) for name in ("at", "title", "summary", "url")}
        layer.add("news", News(id=layer.id_for("nw", id), company_id=directory.company_of(id), **facts), [id])
    return layer


def _add_opportunities(layer: Layer, directory: Directory, stored: list[Stored]) -> None:
    named = dict.fromkeys((who, directory.company_of(id)) for id, deal, _ in stored for who in deal.contacts)
    contact_of = directory.identify(list(named)).contact_ids
    for id, deal, _ in stored:
        company_id = directory.company_of(id)
        known = [
            directory.contact_by_key.get(deal.contact_key),
            *(contact_of.get((who, company_id)) for who in deal.contacts),
        ]
        facts = msgspec.structs.asdict(deal)
        del facts["company"], facts["contacts"], facts["contact_key"]
        contact_ids = list(dict.fromkeys(filter(None, known)))
        node = Opportunity(id=layer.id_for("op", id), company_id=company_id, contact_ids=contact_ids, **facts)
        layer.add("opportunities", node, [id])
