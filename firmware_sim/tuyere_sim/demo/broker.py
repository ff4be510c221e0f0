"""An MQTT broker in this process."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager

from amqtt.broker import Broker

from tuyere_sim.demo import HOST

ANYONE = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Gives its URL."""
    for talker in ("amqtt", "transitions"):
        logging.getLogger(talker).setLevel(logging.CRITICAL)
    address = f"{HOST}:{free_port()}"
    started: Future[None] = Future()
    stopping: Future[None] = Future()

    async def serve() -> None:
        broker = Broker({"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": ANYONE})
        await broker.start()
        started.set_result(None)
        await asyncio.wrap_future(stopping)
        await broker.shutdown()

    with ThreadPoolExecutor(1, "broker") as thread:
        try:
            serving = thread.submit(asyncio.run, serve())
            next(as_completed([started, serving])).result()
            yield f"mqtt://{address}"
        finally:
            stopping.set_result(None)
