"""A Mosquitto of the test's own on loopback, and a stock client to talk through it."""

import getpass
import json
import subprocess
import threading

import paho.mqtt.client as mqtt

from support import HOST, free_port, listening, program, wait_for


class Mosquitto:
    def __init__(self, folder, *settings):
        self.port = free_port()
        self.url = f"mqtt://{HOST}:{self.port}"
        self._settings = folder / f"mosquitto-{self.port}.conf"
        lines = [
            f"user {getpass.getuser()}",
            "log_dest none",
            "set_tcp_nodelay true",
            "max_queued_messages 1000000",
            "max_inflight_messages 1024",
            f"listener {self.port} {HOST}",
            *([] if "allow_anonymous false" in settings else ["allow_anonymous true"]),
        ]
        self._settings.write_text("\n".join([*lines, *settings, ""]))

    def start(self):
        self.process = subprocess.Popen(
            [program("mosquitto"), "-c", self._settings], stderr=subprocess.DEVNULL
        )
        wait_for(lambda: listening(self.port))
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Client:
    """Hears everything under `tuyere/`, across broker restarts."""

    def __init__(self, port, topic="tuyere/#", prepare=lambda client: None, session=""):
        self.heard = []
        self.subscribed = threading.Event()
        self._client = client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, session, not session)
        prepare(client)
        client.max_inflight_messages_set(1000)
        client.reconnect_delay_set(0.1, 0.2)
        client.on_connect = lambda *_: client.subscribe(topic, 1)
        client.on_subscribe = lambda *_: self.subscribed.set()
        client.on_disconnect = lambda *_: self.subscribed.clear()
        client.on_message = lambda _, __, message: self.heard.append((message.topic, message.payload))
        client.connect(HOST, port)
        client.loop_start()
        assert self.subscribed.wait(30)

    def publish(self, topic, payload, retain=False):
        body = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        return self._client.publish(topic, body, 1, retain)

    def events(self, level, **wanted):
        """The JSON heard on `tuyere/NAME/level/...` that has these values."""
        found = [
            json.loads(body) for topic, body in list(self.heard) if body and topic.split("/")[2] == level
        ]
        return [event for event in found if wanted.items() <= event.items()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()
