"""What the generators of the reference pages share."""

from typing import get_args

import msgspec


def structs_in(*annotations):
    """Every struct that these types can hold, by name."""
    found, queue = {}, list(annotations)
    for each in queue:
        queue += get_args(each)
        if isinstance(each, type) and issubclass(each, msgspec.Struct) and each.__name__ not in found:
            found[each.__name__] = each
            queue += [field.type for field in msgspec.structs.fields(each)]
    return found


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)
