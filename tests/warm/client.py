"""usage: client.py SOCKET ARGUMENT... Has the server run the command here, with these streams and variables."""

import marshal
import os
import socket
import sys


def ask(address, streams, arguments, cwd, env):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"."], streams)
        server.sendall(marshal.dumps([arguments, str(cwd), {name: str(env[name]) for name in env}]))
        server.shutdown(socket.SHUT_WR)
        return int(server.recv(16))


if __name__ == "__main__":
    sys.exit(ask(sys.argv[1], [0, 1, 2], sys.argv[2:], os.getcwd(), os.environ))
