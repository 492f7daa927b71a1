"""A resolver that knows one address, and a web server at that address."""

import os
import socket
import threading

HOST = "files.bench.test"
ADDRESS = "192.0.2.1"
GIBIBYTE = 1 << 30
TYPE_A = b"\0\1"


def answer_questions(resolver: socket.socket) -> None:
    while True:
        query, client = resolver.recvfrom(512)
        question = query[12 : query.index(b"\0", 12) + 5]
        record = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(ADDRESS)
        records = [record] if question[-4:-2] == TYPE_A else []
        counts = b"\0\1\0" + bytes([len(records)]) + b"\0\0\0\0"
        resolver.sendto(query[:2] + b"\x81\x80" + counts + question + b"".join(records), client)


def answer_requests(server: socket.socket) -> None:
    chunk = bytes(1 << 20)
    while True:
        client, _ = server.accept()
        with client:
            size = GIBIBYTE if b"/large" in client.recv(4096) else 0
            head = f"HTTP/1.1 200 OK\r\nContent-Length: {size}\r\nConnection: close\r\n\r\n"
            client.sendall(head.encode())
            for _ in range(size // len(chunk)):
                client.sendall(chunk)


def start() -> int:
    """Serves from a child process, and returns its id."""
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind(("127.0.0.1", 53))
    server = socket.create_server((ADDRESS, 80), backlog=128)
    pid = os.fork()
    if pid == 0:
        threading.Thread(target=answer_questions, args=(resolver,), daemon=True).start()
        answer_requests(server)
    return pid
