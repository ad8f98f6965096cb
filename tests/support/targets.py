"""Servers of a user's own on loopback, made with Python's ssl module and the host's openssl."""

import contextlib
import itertools
import socket
import socketserver
import ssl
import subprocess
import threading
from dataclasses import dataclass, field

from product import wait_until


def answer(status="200 OK", *headers):
    return "\r\n".join([f"HTTP/1.1 {status}", *headers, "Content-Length: 2", "", "ok"]).encode()


def identity(folder, *key):
    """A file with a new key and its certificate. `key` is what follows `openssl req -newkey`."""
    path = folder / f"{len(list(folder.iterdir()))}.pem"
    words = ["openssl", "req", "-x509", "-nodes", "-subj", "/CN=shop.example", "-newkey", *key]
    made = subprocess.run([*words, "-keyout", "-"], check=True, capture_output=True)
    path.write_bytes(made.stdout)
    return path


def node(pem, **attributes):
    """Each has its own ticket keys."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    context.load_verify_locations(pem)
    for name, value in attributes.items():
        setattr(context, name, value)
    return context


@dataclass
class Front:
    address: str = ""
    connections: int = 0
    requests: list[bytes] = field(default_factory=list)


@contextlib.contextmanager
def front(*nodes, respond=lambda number: answer()):
    """Deals connections to the nodes in turn. Each gets one answer, and no close_notify."""
    seen, turns = Front(), itertools.cycle(nodes)

    def handle(raw, *_):
        seen.connections += 1
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError), next(turns).wrap_socket(raw, server_side=True) as tls:
            if request := tls.recv(4096):
                seen.requests.append(request)
                tls.sendall(respond(len(seen.requests)))

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 128

    with Server(("127.0.0.1", 0), handle) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        seen.address = f"127.0.0.1:{server.server_address[1]}"
        try:
            yield seen
        finally:
            server.shutdown()


@contextlib.contextmanager
def s_server(pem, log, *words):
    """The address of an `openssl s_server -www`."""
    command = ["openssl", "s_server", "-www", "-accept", "127.0.0.1:0", "-cert", pem, *words]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as child:
        try:
            yield wait_until(lambda: log.read_text().partition("ACCEPT ")[2].split())[0]
        finally:
            child.terminate()
