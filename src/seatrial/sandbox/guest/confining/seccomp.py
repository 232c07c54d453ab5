"""System call filters, for what namespaces and Landlock leave open."""

from __future__ import annotations

import _socket
import errno
import os
import struct

from seatrial.sandbox.guest.plan import Refused

# For each machine: its audit code, and its column in the table of calls.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
# fmt: off
_CALLS: dict[str, tuple[int | None, int | None]] = {
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "semget": (64, 190), "semop": (65, 193),
    "semctl": (66, 191), "semtimedop": (220, 192), "msgget": (68, 186), "msgsnd": (69, 189),
    "msgrcv": (70, 188), "msgctl": (71, 187), "mq_open": (240, 180), "mq_unlink": (241, 181),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "io_uring_setup": (425, 425), "bpf": (321, 280), "perf_event_open": (298, 241), "syslog": (103, 116),
    "userfaultfd": (323, 282), "prlimit64": (302, 261), "pivot_root": (155, 41),
    "socket": (41, 198), "socketpair": (53, 199), "listen": (50, 201),
    "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466), "file_setattr": (469, 469), "seccomp": (317, 277),
    "execve": (59, 221), "execveat": (322, 281), "connect": (42, 203), "open": (2, None), "openat": (257, 56),
    "creat": (85, None), "truncate": (76, 45), "unlink": (87, None), "unlinkat": (263, 35), "rmdir": (84, None),
    "mkdir": (83, None), "mkdirat": (258, 34), "rename": (82, None), "renameat": (264, 38),
    "renameat2": (316, 276),
}
# fmt: on
_OUTLIVE_A_TRIAL = (
    "shmget shmat shmctl semget semop semctl semtimedop msgget msgsnd msgrcv msgctl mq_open mq_unlink "
    "add_key request_key keyctl"
)
_REACH_INTO_THE_KERNEL = "io_uring_setup bpf perf_event_open syslog userfaultfd"
_CHANGE_METADATA = (
    "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat"
)
_CHANGE_ATTRIBUTES = (
    "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat file_setattr"
)
WATCHED = (  # noqa: SIM905
    "execve execveat connect open openat creat truncate unlink unlinkat rmdir mkdir mkdirat rename "
    "renameat renameat2"
).split()

_SET_FILTER, _NEW_LISTENER, _NOTIFY, _IF_ANY_BIT = 1, 8, 0x7FC00000, 0x45
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_X32_CALLS = 0x40000000
_SOCKET_TYPE = 0xF
_MSG_FASTOPEN = 0x20000000


def number(name: str) -> int | None:
    return _CALLS[name][_machine()[1]]


def restrict_in_namespaces() -> None:
    families = (_socket.AF_UNIX, _socket.AF_INET, _socket.AF_INET6, _socket.AF_NETLINK)
    _install({"socket": _require(0, families, errno.EAFNOSUPPORT)})


def restrict_beside_landlock() -> None:
    """Landlock governs only TCP and the content of files, so other sockets and file metadata stop here."""
    streams = _require(1, (_socket.SOCK_STREAM,), errno.EACCES, _SOCKET_TYPE)
    rules = {
        "socket": _require(0, (_socket.AF_INET,), errno.EAFNOSUPPORT)
        + streams
        + _require(2, (0, _socket.IPPROTO_TCP), errno.EACCES),
        "socketpair": streams,
        "listen": _fail(errno.EACCES),
    }
    # TCP Fast Open connects without `connect`, and so without Landlock's check.
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        rules[name] = _require(flags, (0,), errno.EACCES, _MSG_FASTOPEN)
    # These report success and do nothing, since a plain copy of a file makes them.
    rules |= dict.fromkeys(_CHANGE_METADATA.split(), _fail(0))
    _install(rules | dict.fromkeys(_CHANGE_ATTRIBUTES.split(), _fail(errno.ENOTSUP)))


def watch(is_confined: bool) -> int:
    """Pause the calls that start a program or may be refused, and return the listener that resumes them."""
    notify = _step(_RETURN, _NOTIFY)
    rules = dict.fromkeys(WATCHED if is_confined else WATCHED[:2], notify)
    for name, flags in (("open", 1), ("openat", 2)) if is_confined else ():
        writes = _step(_IF_ANY_BIT, os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0, 1)
        rules[name] = _step(_LOAD, 16 + 8 * flags) + writes + notify
    return _load(_program(rules, _step(_RETURN, _ALLOW)), _NEW_LISTENER)


def _machine() -> tuple[int, int]:
    name = os.uname().machine
    if name not in _MACHINES or struct.calcsize("P") != 8:
        raise Refused(f"there is no system call filter for this Python on {name}")
    return _MACHINES[name]


def _step(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _fail(code: int) -> bytes:
    return _step(_RETURN, _FAIL_WITH | code)


def _require(argument: int, allowed: tuple[int, ...], code: int, mask: int = 0xFFFFFFFF) -> bytes:
    tests = (_step(_IF_EQUAL, value, len(allowed) - place) for place, value in enumerate(allowed))
    return _step(_LOAD, 16 + 8 * argument) + _step(_AND, mask) + b"".join(tests) + _fail(code)


def _install(rules: dict[str, bytes]) -> None:
    rules |= dict.fromkeys(f"{_OUTLIVE_A_TRIAL} {_REACH_INTO_THE_KERNEL}".split(), _fail(errno.ENOSYS))
    # A limit put on the slot would be inherited by later trials.
    rules["prlimit64"] = _require(0, (0,), errno.EPERM)
    _load(_program(rules, _fail(errno.ENOSYS)), 0)


def _load(program: bytes, flags: int) -> int:
    from seatrial.sandbox.guest import linux  # The harness reads this module's tables, and needs no ctypes.

    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    header = struct.pack("HP", len(program) // 8, linux.address_of(program))
    return linux.call("syscall", number("seccomp"), _SET_FILTER, flags, header)


def _program(rules: dict[str, bytes], if_foreign: bytes) -> bytes:
    program = _step(_LOAD, 4) + _step(_IF_EQUAL, _machine()[0], 1) + if_foreign
    program += _step(_LOAD, 0) + _step(_IF_AT_LEAST, _X32_CALLS, 0, 1) + if_foreign
    for name, checks in rules.items():
        if (call := number(name)) is not None:
            body = checks + _step(_RETURN, _ALLOW)
            program += _step(_IF_EQUAL, call, 0, len(body) // 8) + body
    program += _step(_RETURN, _ALLOW)
    return program
