"""Stands before a Mosquitto, and gives it the habits of another broker or of a bad network."""

import socket
import threading
from contextlib import suppress
from typing import NamedTuple

from support import HOST
from tuyere.mqtt.framing import framed

CONNECT, CONNACK, PUBLISH, PUBACK, SUBSCRIBE, SUBACK = 1, 2, 3, 4, 8, 9


class HangUp(Exception):
    pass


class Packet(NamedTuple):
    head: int
    body: bytes

    @property
    def kind(self):
        return self.head >> 4

    @property
    def topic(self):
        """Of a PUBLISH; empty for any other packet."""
        return self.body[2 : 2 + int.from_bytes(self.body[:2])].decode() if self.kind == PUBLISH else ""

    @property
    def number(self):
        """The packet id of a PUBLISH at QoS 1, or of a SUBSCRIBE."""
        start = 2 + len(self.topic) if self.kind == PUBLISH else 0
        return self.body[start : start + 2]


class Proxy:
    """`up` sees each packet from a client, and `down` each from the broker, with the client's connection.

    One that returns True keeps the packet back, and one that raises HangUp ends the connection.
    """

    def __init__(self, broker, up=lambda packet, client: None, down=lambda packet, client: None):
        self.up, self.down = up, down
        self.clients = []
        self._broker = broker
        self._server = socket.create_server((HOST, 0))
        self.port = self._server.getsockname()[1]
        self.url = f"mqtt://{HOST}:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _end(self._server)
        self._server.close()
        self.cut()

    def cut(self):
        _end(*self.clients)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._server.accept()
                self.clients.append(client)
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, socket.create_connection((HOST, self._broker.port)) as broker:
            for each in (client, broker):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._carry, args=(broker, client, "down", client), daemon=True)
            back.start()
            self._carry(client, broker, "up", client)
            back.join()

    def _carry(self, source, target, way, client):
        with suppress(OSError, IndexError, HangUp), source.makefile("rb") as stream:
            while True:
                packet = _read(stream)
                if not getattr(self, way)(packet, client):
                    target.sendall(framed(*packet))
        _end(source, target)


def _read(stream):
    head, length, shift = stream.read(1)[0], 0, 0
    while (byte := stream.read(1)[0]) >= 128:
        length |= (byte & 127) << shift
        shift += 7
    return Packet(head, stream.read(length | byte << shift))


def _end(*connections):
    for connection in connections:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def answer(client, kind, body):
    """Says this in the broker's place."""
    client.sendall(framed(kind << 4, body))
    return True


def hanging_up_on(disliked):
    def up(packet, client):
        if disliked(packet):
            raise HangUp

    return up
