"""Keep a slot's network namespace open from inside a container. Run as a script, with no packages.

It makes the gateway's listener there and hands it to the harness, so no engine needs a port or a route.
"""

import socket
import sys

if __name__ == "__main__":
    harness_path, host, port = sys.argv[1:]
    with (
        socket.create_server((host, int(port)), backlog=1024) as listener,
        socket.socket(socket.AF_UNIX) as harness,
    ):
        harness.connect(harness_path)
        socket.send_fds(harness, [b"."], [listener.fileno()])
    print(flush=True)
    sys.stdin.read()
