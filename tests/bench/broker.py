"""What the broker adds to HTTPS, against a direct connection. Run as a program, it is a client."""

import contextlib
import http.client
import os
import signal
import socket
import ssl
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from servers import ADDRESS, GIBIBYTE, HOST

STREAMS = 30
CROWD = 100
PAUSE = 0.02  # between a stream's two events
CERTIFICATE = (
    "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=bench "
    f"-addext subjectAltName=DNS:{HOST} -keyout key -out crt"
)
BROKERED = ("agentguard", "-q", "--allow-read", str(Path(__file__).parent))
BROKERED_HOST = ("--credential", f"BENCH_TOKEN={HOST}")


def answer(context: ssl.SSLContext, plain: socket.socket, everyone: threading.Barrier) -> None:
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError), context.wrap_socket(plain, server_side=True) as client:
        while request := client.recv(4096):
            if b" /large " in request:
                client.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {GIBIBYTE}\r\n\r\n".encode())
                chunk = os.urandom(1 << 20)
                for _ in range(GIBIBYTE // len(chunk)):
                    client.sendall(chunk)
                continue
            if b" /crowd " in request:
                everyone.wait(60)
            client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n1\n\r\n")
            time.sleep(PAUSE)
            client.sendall(b"2\r\n2\n\r\n0\r\n\r\n")


@contextlib.contextmanager
def serving(project: Path) -> Iterator[None]:
    subprocess.run(CERTIFICATE.split(), cwd=project, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(project / "crt", project / "key")
    everyone = threading.Barrier(CROWD)
    with socket.create_server((ADDRESS, 443), backlog=2 * CROWD) as server:
        if (pid := os.fork()) == 0:
            while True:
                threading.Thread(
                    target=answer, args=(context, server.accept()[0], everyone)
                ).start()
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def ask(connection: http.client.HTTPSConnection, path: str) -> None:
    token = os.environ["BENCH_TOKEN"]
    connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})


def time_stream(connection: http.client.HTTPSConnection) -> tuple[float, float]:
    """To the first event, and from that to the second. A buffer would leave no time between."""
    started = time.perf_counter()
    ask(connection, "/stream")
    reply = connection.getresponse()
    reply.readline()
    first = time.perf_counter()
    reply.read()
    return first - started, time.perf_counter() - first


def be_client() -> None:
    """Prints the figures on one line, and stays until its input ends."""
    context = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
    connections = [http.client.HTTPSConnection(HOST, context=context) for _ in range(STREAMS)]
    fresh = [time_stream(connection) for connection in connections]
    kept = [time_stream(connection) for connection in connections]
    for connection in connections:
        connection.close()
    curl = f"curl -fsS -o /dev/null -w %{{time_total}} https://{HOST}/large --cacert".split()
    download = float(subprocess.check_output([*curl, os.environ["SSL_CERT_FILE"]]))
    firsts = (statistics.median(first for first, _ in times) for times in (fresh, kept))
    print(*firsts, statistics.median(gap for _, gap in kept), download, flush=True)
    sys.stdin.readline()
    crowd = [http.client.HTTPSConnection(HOST, context=context) for _ in range(CROWD)]
    for connection in crowd:
        ask(connection, "/crowd")
    print(sum(each.getresponse().read() == b"1\n2\n" for each in crowd), flush=True)
    sys.stdin.read()


def descendants(pid: int) -> Iterator[int]:
    for child in subprocess.run(["pgrep", "-P", str(pid)], stdout=-1, check=False).stdout.split():
        yield int(child)
        yield from descendants(int(child))


def brokers_peak(guard: int) -> float:
    """In MB. A direct run has no broker."""
    for pid in descendants(guard):
        status = Path(f"/proc/{pid}/status").read_text()
        if status.startswith("Name:\tagentguard-brok"):
            return int(status.split("VmHWM:")[1].split()[0]) / 1024
    return 0


def take_round(project: Path, prefix: tuple[str, ...]) -> list[float]:
    """The broker trusts what a user's would: the system's authorities, and one more."""
    trust = {"SSL_CERT_FILE": str(project / "crt"), "SSL_CERT_DIR": "/etc/ssl/certs"}
    environment = {**os.environ, **trust, "BENCH_TOKEN": "ghp_" + "Fake" * 9}
    command = [*prefix, sys.executable, "-B", __file__]
    with subprocess.Popen(
        command, cwd=project, env=environment, stdin=-1, stdout=-1, text=True
    ) as client:
        assert client.stdin and client.stdout
        figures = [*map(float, client.stdout.readline().split()), brokers_peak(client.pid)]
        print(file=client.stdin, flush=True)
        return [*figures, float(client.stdout.readline()), brokers_peak(client.pid)]


def measure(project: Path, rounds: int) -> list[tuple[str, str, str]]:
    """Rows of a title, the direct figure and the brokered one."""
    with serving(project):
        taken = [
            (take_round(project, ()), take_round(project, BROKERED + BROKERED_HOST))
            for _ in range(rounds)
        ]
    rows = [
        ("A stream's first byte, on a new connection", 1000, "{:.1f} ms"),
        ("The same on an open one", 1000, "{:.1f} ms"),
        (f"Its next event, sent {PAUSE * 1000:.0f} ms later", 1000, "{:.1f} ms"),
        ("1 GiB download", 1, "{:.2f} s"),
        ("The broker's peak memory by then", 1, "{:.0f} MB"),
        (f"Answered, of {CROWD} connections at once", 1, "{:.0f}"),
        ("Its peak memory after those", 1, "{:.0f} MB"),
    ]

    def cell(side: int, column: int) -> str:
        _, scale, form = rows[column]
        median = statistics.median(pair[side][column] for pair in taken)
        return form.format(median * scale) if median else ""

    return [(row[0], cell(0, column), cell(1, column)) for column, row in enumerate(rows)]


if __name__ == "__main__":
    be_client()
