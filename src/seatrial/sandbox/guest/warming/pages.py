"""Make the parent cheaper to fork. A fork copies the page tables, and then each page that a trial writes."""

from __future__ import annotations

import ctypes
import gc
import sys
import types

from seatrial.sandbox.guest import linux
from seatrial.sandbox.guest.modules import is_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HUGE_PAGE, _PAGES_IN_ONE = 2 << 20, 512
_MADV_COLLAPSE = 25
_MEMBERS = (
    str,
    property,
    classmethod,
    staticmethod,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)


def prepare_for_many_forks() -> None:
    """Call it before `gc.freeze`, which hides the objects."""
    make_definitions_immortal()
    try:
        use_huge_pages()
    except OSError:
        return  # Linux has them on request from 6.1, if memory allows. Trials are slower and no less right.


def make_definitions_immortal() -> None:
    """Stop counting the references to definitions, since each count is a write."""
    # The function is private, so it is used only where it has been tested.
    is_tested = sys.version_info[:2] == (3, 15) and not sys.abiflags
    if is_tested and (make_immortal := getattr(ctypes.pythonapi, "_Py_SetImmortal", None)):
        make_immortal.argtypes, make_immortal.restype = [ctypes.c_void_p], None
        definitions = _definitions()
        for address in set(map(id, definitions)):
            make_immortal(address)


def _definitions() -> list[object]:
    """List modules, classes and libraries' functions, with their parts. None of it runs the objects' code.

    The agent's own functions, and all instances, keep their counts and so are finalised as usual.
    """
    objects = gc.get_objects()
    owners = [each for each in objects if issubclass(type(each), (type, types.ModuleType))]
    parts = _of_kinds(gc.get_referents(*owners), dict, tuple)
    functions = _of_kinds(objects, types.FunctionType)
    codes = [each.__code__ for each in functions]
    libraries = set(filter(is_library, {code.co_filename for code in codes}))
    return [
        *owners,
        *parts,
        *_of_kinds(gc.get_referents(*parts), *_MEMBERS),
        *codes,
        *(each for each in functions if each.__code__.co_filename in libraries),
    ]


def _of_kinds(objects: list[Any], *kinds: type) -> list[Any]:
    wanted = set(map(id, kinds))  # Hashing a class may run its metaclass's code.
    return [each for each in objects if id(type(each)) in wanted]


def use_huge_pages() -> None:
    """Linux copies and frees the page tables of a huge page in one step."""
    with open("/proc/self/maps") as maps:
        rows = [line.split() for line in maps]
    resident = bytes(_PAGES_IN_ONE)  # The kernel fills it in.
    for addresses, access, _, _, inode, *_ in rows:
        if (access, inode) == ("rw-p", "0"):
            start, end = (int(address, 16) for address in addresses.split("-"))
            for page in range(start + -start % _HUGE_PAGE, end - _HUGE_PAGE + 1, _HUGE_PAGE):
                linux.call("mincore", page, _HUGE_PAGE, resident)
                # Memory that is only reserved would become used, and count against the trial's limit.
                if resident.count(0) < _PAGES_IN_ONE // 16:
                    linux.call("madvise", page, _HUGE_PAGE, _MADV_COLLAPSE)
