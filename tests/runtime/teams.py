"""Two processes on this machine, set up as `torchrun` would."""

import socket
import sys

LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def print_to(path):
    sys.stdout = path.open("w", encoding="utf-8")
