"""Far ends for the agent's sources and sinks, on loopback."""

import asyncio
import logging
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from asyncua import Server, ua

from support import HOST, free_port
from support.opcua import add_node, variant_of
from tuyere.formats.sparkplug.wire import Payload
from tuyere.modbus.server import TcpServer

DOUBLE = 10  # Sparkplug's data type

logging.getLogger("asyncua").setLevel(logging.CRITICAL)


@contextmanager
def plc() -> Iterator[str]:
    """Every unit has 500 floats that move."""
    server = TcpServer(HOST, 0, lambda unit, address: struct.pack(">f", 20 + time.time() % 1) * 500)
    try:
        yield f"tcp://{HOST}:{server.port}"
    finally:
        server.close()


@contextmanager
def opc_ua_server(count: int) -> Iterator[tuple[str, Callable[[int], None]]]:
    """Its URL, and a call that changes the first so many of `ns=1;i=1`, `ns=1;i=2` and so on."""
    server, url = Server(), f"opc.tcp://{HOST}:{free_port()}"
    nodes, runner = [ua.NodeId(1 + n, 1) for n in range(count)], asyncio.Runner()

    async def start() -> None:
        await server.init()
        server.set_endpoint(url)
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        for node in nodes:
            await add_node(server.nodes.objects, "variable", node, 20.0)
        await server.start()

    async def change(first: int) -> None:
        for node in nodes[:first]:
            await server.write_attribute_value(node, ua.DataValue(variant_of(20 + time.time() % 1)))

    thread = threading.Thread(target=runner.get_loop().run_forever, daemon=True)
    runner.run(start())
    thread.start()
    try:
        yield url, lambda first: asyncio.run_coroutine_threadsafe(change(first), runner.get_loop()).result()
    finally:
        runner.get_loop().call_soon_threadsafe(runner.get_loop().stop)
        thread.join()
        runner.run(server.stop())
        runner.close()


def sparkplug_messages(nodes: int, metrics: int, count: int) -> list[tuple[str, bytes]]:
    """Each node's birth, then data by alias."""
    messages = []
    for n in range(nodes + count):
        step, node = divmod(n, nodes)
        message = Payload(timestamp=int(1000 * time.time()), seq=step % 256)
        for alias in range(metrics):
            birth = {} if step else {"name": b"s%d" % alias, "datatype": DOUBLE}
            message.metrics.add(alias=alias, double_value=20 + (n + alias) % 7, **birth)
        kind = "NDATA" if step else "NBIRTH"
        messages.append((f"spBv1.0/plant/{kind}/d{node}", message.SerializeToString()))
    return messages


@contextmanager
def webhook() -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.handle_error = lambda *_: None  # the agent is killed with its connection open
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{HOST}:{server.server_port}/"
        server.shutdown()
