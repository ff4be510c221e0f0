import socket
from collections import Counter

import pytest

from support import HOST, wait_for
from tuyere.mqtt.link import Link
from tuyere.mqtt.settings import BrokerSettings


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""], ids=["says so", "hangs up"])
def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1(refusal, caplog):
    with socket.create_server((HOST, 0)) as server:
        server.settimeout(0.01)
        link = Link(
            BrokerSettings(url=f"mqtt://{HOST}:{server.getsockname()[1]}"), "gw", Counter(), lambda: None
        )
        levels, connections = [], []

        def serve():
            link.read()
            try:
                connection, _ = server.accept()
            except TimeoutError:
                return link.online
            levels.append(connection.recv(1000).partition(b"MQTT")[2][0])
            connection.sendall(refusal if levels[-1] == 5 else b"\x20\x02\x00\x00")
            connection.close() if levels[-1] == 5 else connections.append(connection)
            return False

        wait_for(serve)
        link.close()
        connections[0].close()
    assert levels == [5, 4]
    assert "cannot reach" not in caplog.text
