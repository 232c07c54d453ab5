"""An MCP server on standard input and output, which hands each message to the gateway.

It is run as a script, and is told the address as an argument because MCP clients pass on few variables.
"""

import _socket
import _thread
import os
import sys

_writing = _thread.allocate_lock()


def main(url: str) -> None:
    authority, _, path = url.removeprefix("http://").partition("/")
    host, _, port = authority.partition(":")
    head = f"POST /{path} HTTP/1.1\r\nHost: {authority}\r\nConnection: close\r\nSeatrial-Transport: stdio\r\n"
    unanswered: list[_thread.LockType] = []
    for line in filter(bytes.strip, sys.stdin.buffer):
        connection = _socket.socket()
        try:
            connection.connect((host.encode(), int(port)))
            connection.sendall(f"{head}Content-Length: {len(line)}\r\n\r\n".encode() + line)
        except OSError as error:
            sys.exit(
                f"No gateway at {authority} ({error}). Read SEATRIAL_MCP_COMMAND in the trial, not at import."
            )
        unanswered = [each for each in unanswered if each.locked()] + [_thread.allocate_lock()]
        unanswered[-1].acquire()
        _thread.start_new_thread(_pass_on_reply, (connection, unanswered[-1]))
    for each in unanswered:
        each.acquire()


def _pass_on_reply(connection: _socket.socket, pending: _thread.LockType) -> None:
    try:
        reply = b"".join(iter(lambda: connection.recv(65536), b""))
        if body := reply.partition(b"\r\n\r\n")[2]:
            with _writing:
                sys.stdout.buffer.write(body + b"\n")
                sys.stdout.buffer.flush()
    except OSError:
        os._exit(1)
    finally:
        connection.close()
        pending.release()


if __name__ == "__main__":
    main(sys.argv[1])
