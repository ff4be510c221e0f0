import math
import socket
import struct
import subprocess
from typing import NamedTuple

import pytest
from pymodbus.client import ModbusTcpClient

from support import COMMAND, HOST, free_port, wait_for
from support.agent import Agent
from tuyere.engine import save_model
from tuyere.modbus.server import MAX_CLIENTS, TcpServer
from tuyere.model import AlarmRule, Input, Model, Timing
from tuyere_trainer.tables import read_tables
from tuyere_trainer.training import add_known_answers

pytestmark = pytest.mark.slow

SETTINGS = """
[sources.plant]
type = "mqtt"
topic = "plant/+"
[models.level]
file = "level.tuyere"
[sinks.hmi]
type = "modbus"
listen = "{host}:{port}"
order = "CDAB"
stale_after = "3s"
points = [
  {{ address = 0, model = "level", device = "tank", alarm = "{alarm}" }},
  {{ address = 20, model = "level", device = "unheard" }},
]
"""


class Shown(NamedTuple):
    quality: int
    alarm: int
    value: float
    low: float
    high: float
    age: int
    beat: int


@pytest.fixture
def settings(tmp_path):
    """For a model whose prediction and interval are its three inputs."""
    (tmp_path / "level.csv").write_text("time,a,b,c\n0,2,1,3\n1,3,2,4\n")
    model = Model(
        task="softsensor",
        inputs=[Input(name=name) for name in "abc"],
        timing=Timing(),
        outputs={"value": "inputs[0]", "low": "inputs[1]", "high": "inputs[2]"},
        alarms=[AlarmRule(name="full", reads="inputs[0]", limit=100)],
    )
    add_known_answers(model, read_tables([tmp_path / "level.csv"]))
    save_model(model, tmp_path / "level.tuyere")

    def write(port, alarm="full"):
        (tmp_path / "gateway.toml").write_text(SETTINGS.format(host=HOST, port=port, alarm=alarm))
        return tmp_path / "gateway.toml"

    return write


def test_an_hmi_sees_predictions_and_alarms_and_never_takes_silence_for_normal(
    tmp_path, settings, broker, client
):
    port = free_port()
    with (
        Agent(tmp_path, settings(port), "--broker", broker.url) as agent,
        ModbusTcpClient(HOST, port=port) as hmi,
    ):

        def point(address=0):
            words = hmi.read_holding_registers(address, count=10).registers
            return Shown(
                *words[:2],
                *hmi.convert_from_registers(words[2:8], hmi.DATATYPE.FLOAT32, "little"),
                *words[8:],
            )

        def unknown(shown):
            return shown[:2] == (0, 0) and all(map(math.isnan, shown[2:5]))

        def after(reading, wanted):
            return wait_for(lambda: client.publish("plant/tank", reading) and wanted(point()))

        agent.wait_for_sources()
        assert unknown(point())
        after({"a": 41.5, "b": 40, "c": 43}, lambda shown: shown[:5] == (1, 1, 41.5, 40, 43))
        after({"a": None, "b": None, "c": None}, unknown)
        after({"a": 42, "b": 40, "c": 43}, lambda shown: shown[:3] == (1, 1, 42))
        wait_for(lambda: unknown(point()))
        assert point().age >= 3
        after({"a": 150, "b": 140, "c": 160}, lambda shown: shown[:3] == (1, 5, 150))
        wait_for(lambda: point()[:2] == (0, 5))  # an alarm stands, however old its value
        assert unknown(point(20)) and point(20).age == 65_535 and point(20).beat > 3


def test_a_misspelt_alarm_is_refused_since_it_would_show_normal_for_ever(tmp_path, settings, broker):
    words = ["run", settings(free_port(), "ful"), "--broker", broker.url, "--http", "off"]
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, timeout=100)
    assert done.returncode and 'has no alarm "ful"; choose full or stale' in done.stderr


@pytest.fixture
def server():
    server = TcpServer(HOST, 0, lambda unit, address: struct.pack(">3H", 7, 8, 9))
    yield server
    server.close()


def test_every_write_is_refused(server):
    with ModbusTcpClient(HOST, port=server.port) as hmi:
        refusals = [
            hmi.write_register(0, 1),
            hmi.write_registers(0, [1, 2]),
            hmi.write_coil(0, True),
            hmi.mask_write_register(address=0, and_mask=0, or_mask=1),
            hmi.readwrite_registers(read_address=0, read_count=1, write_address=0, values=[1]),
        ]
        assert [reply.exception_code for reply in refusals] == [1] * 5
        assert hmi.read_input_registers(0, count=3).registers == [7, 8, 9]
        assert hmi.read_holding_registers(1, count=3).exception_code == 2


def test_past_the_limit_the_idlest_client_makes_way_and_a_garbled_request_harms_nobody(server):
    request, reply = bytes.fromhex("000100000006 010300000001"), bytes.fromhex("000100000005 0103020007")
    clients = []
    for _ in range(MAX_CLIENTS):
        clients.append(socket.create_connection((HOST, server.port), 30))
        clients[-1].sendall(request)
        assert clients[-1].recv(99) == reply
    with socket.create_connection((HOST, server.port), 30) as extra:
        extra.sendall(request)
        assert (extra.recv(99), clients[0].recv(99)) == (reply, b"")
    clients[2].sendall(b"GET / HTTP/1.1\r\n\r\n")
    clients[1].sendall(request)
    assert clients[1].recv(99) == reply
    for client in clients:
        client.close()
