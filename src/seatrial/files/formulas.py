"""Keeping text in a CSV file from acting as a spreadsheet's formula."""

import re

# Also after a separator or a line end, where a spreadsheet set to another separator would start a cell.
_START, _FORMULA = r"(^|[;\t\r\n])", r"""(?='*[ "]*[=+\-@＝＋－＠])"""
_ARMED, _DISARMED = re.compile(_START + _FORMULA), re.compile(f"{_START}'{_FORMULA}")


def disarmed(text: str) -> str:
    """With an apostrophe before what would be a formula, and before any apostrophes that stand there."""
    return _ARMED.sub(r"\1'", text)


def restored(text: str) -> str:
    """Undoes `disarmed`."""
    return _DISARMED.sub(r"\1", text)
