"""Keep a slot's network namespace open from inside a container. Run as a script, with no packages.

It binds the gateway's sockets there and hands them to the harness, so no engine needs a port or a route.
"""

import socket
import sys

if __name__ == "__main__":
    harness_path, *addresses = sys.argv[1:]
    sockets = []
    for kind, host, port in (each.split(":") for each in addresses):
        sockets.append(socket.socket(type=socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM))
        sockets[-1].bind((host, int(port)))
        if kind == "tcp":
            sockets[-1].listen(1024)
    with socket.socket(socket.AF_UNIX) as harness:
        harness.connect(harness_path)
        socket.send_fds(harness, [b"."], [each.fileno() for each in sockets])
    for each in sockets:
        each.close()
    print(flush=True)
    sys.stdin.read()
