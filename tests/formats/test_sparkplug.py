"""The payloads were made by pysparkplug; see samples/make_sparkplug.py."""

import json
import zlib

import pytest

from support.decoding import NOW, SAMPLES, START, Decoding
from tuyere.block import BAD, code_of
from tuyere.formats.sparkplug.wire import COMPRESSED, Payload

PAYLOADS = {
    name: bytes.fromhex(it) for name, it in json.loads((SAMPLES / "sparkplug.json").read_text()).items()
}
NODE, DEVICE = "melt/edge", "melt/edge/furnace"
BORN = {"temp": 1538.5, "tilt": -5}


class Host(Decoding):
    def __init__(self, names=("temp", "tilt", "supply"), pattern="spBv1.0/#", **settings):
        super().__init__(names, pattern, **settings)

    def hear(self, kind, name, after=0.0):
        topic = f"spBv1.0/melt/{kind}/edge" + "/furnace" * kind.startswith("D")
        return self.send(topic, PAYLOADS[name], now=START + after)

    def born(self):
        self.hear("NBIRTH", "node birth")
        self.hear("DBIRTH", "device birth")
        return self

    def standing(self, after):
        return {device: values for device, _, values in self.tick(START + after)}


@pytest.mark.parametrize("format", ["auto", "sparkplug"])
def test_a_birth_gives_every_type_its_value(format):
    values = {
        **BORN, "trim": -300, "offset": -70_000, "balance": -5e9, "total": 4e9, "flow": 0.25, "lance": 1,
        "heat": code_of("H-1"), "spare": BAD,
    }  # fmt: skip
    host = Host([*values, "blob", "bdSeq", "supply"], text=["heat"], format=format)
    assert host.hear("NBIRTH", "node birth") == [(NODE, START, {"supply": 24})]
    assert host.hear("DBIRTH", "device birth") == [(DEVICE, START, values)]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("temp and tilt 2", [(1.002, {"temp": 1540, "tilt": -128})]),
        ("temp twice 2", [(1, {**BORN, "temp": 1540}), (2, {**BORN, "temp": 1541})]),
        ("null 2", [(1, {**BORN, "temp": BAD})]),
        ("bad quality 2", [(1, {**BORN, "temp": BAD})]),
        ("good quality 2", [(1, {**BORN, "temp": 0})]),
    ],
)
def test_data_is_read_by_the_aliases_and_types_of_the_birth(name, rows):
    assert Host().born().hear("DDATA", name, 2) == [(DEVICE, START + after, it) for after, it in rows]


def test_history_is_a_reading_of_its_own_time_and_replaces_nothing():
    host = Host().born()
    assert host.hear("DDATA", "historical 2", 2) == [(DEVICE, START - 600, {"temp": 900})]
    assert host.standing(5)[DEVICE] == BORN


def test_an_unknown_alias_changes_nothing():
    host = Host().born()
    assert host.hear("DDATA", "unknown alias 2") == []
    assert host.drops == {"unknown-alias": 1}
    assert host.standing(5)[DEVICE] == BORN


def test_a_templates_members_are_signals():
    host = Host(["motor/speed"])
    host.hear("NBIRTH", "node birth")
    rows = host.hear("DBIRTH", "template birth") + host.hear("DDATA", "template 2")
    assert [values for _, _, values in rows] == [{"motor/speed": -20}, {"motor/speed": -25}]


def test_a_null_template_ends_its_members():
    host = Host(["motor/speed"])
    host.hear("NBIRTH", "node birth")
    host.hear("DBIRTH", "template birth")
    assert host.hear("DDATA", "null template 2", 2)[0][2] == {"motor/speed": BAD}


def test_the_elements_of_arrays_are_signals_for_as_long_as_they_are_sent():
    born = {
        "bands/1": 1.5,
        "steps/0": -2,
        "valves/1": 1,
        "valves/7": 0,
        "valves/8": 1,
        "heats/1": code_of("H-2"),
    }
    host = Host([*born, "steps/1"], text=["heats/1"], rebirth=True)
    host.hear("NBIRTH", "node birth")
    assert host.hear("DBIRTH", "array birth")[0][2] == born
    ended = dict.fromkeys(["bands/1", "valves/1", "valves/7", "valves/8"], BAD)
    assert host.hear("DDATA", "arrays change 2", 1)[0][2] == born | ended | {"steps/1": 4}
    assert host.hear("NDEATH", "node death", 2)[0][2] == dict.fromkeys([*born, "steps/1"], BAD)
    assert host.published == []


def test_the_cells_of_a_data_set_are_signals():
    host = Host(["lab/0/carbon", "lab/1/drift"])
    assert host.hear("DBIRTH", "table birth")[0][2] == {"lab/0/carbon": 0.04, "lab/1/drift": -3}


def test_compressed_payloads_are_read_up_to_the_size_of_plain_ones():
    host = Host()
    host.hear("NBIRTH", "node birth")
    host.hear("DBIRTH", "gzip device birth")
    assert host.hear("DDATA", "deflated temp 2", 2)[0][2] == {**BORN, "temp": 1540}
    large = Payload(uuid=COMPRESSED, body=zlib.compress(bytes(2**21)))
    host.send("spBv1.0/melt/NDATA/edge", large.SerializeToString())
    assert host.drops == {"too-large": 1}


def test_a_node_that_numbers_neither_data_nor_death_is_believed():
    host = Host().born()
    host.hear("DDATA", "unnumbered temp", 1)
    assert host.standing(9)[DEVICE] == {**BORN, "temp": 1540}
    host.hear("NDEATH", "unnumbered node death", 10)
    assert host.standing(12) == {}


def test_a_subscriber_to_one_device_stops_asking_once_that_is_born():
    host = Host(pattern="spBv1.0/melt/+/edge/furnace", rebirth=True)
    host.standing(0)
    host.hear("DBIRTH", "device birth")
    host.standing(100)
    assert len(host.published) == 1


def test_silence_means_unchanged_until_a_death():
    host = Host().born()
    assert host.standing(86_400) == {NODE: {"supply": 24}, DEVICE: BORN}
    assert host.hear("DDEATH", "device death 2", 86_401)[0][2] == {"temp": BAD, "tilt": BAD}
    assert host.standing(86_405) == {NODE: {"supply": 24}}


def test_a_nodes_death_ends_all_its_devices():
    host = Host().born()
    assert [values for _, _, values in host.hear("NDEATH", "node death", 1)] == [
        {"supply": BAD},
        {"temp": BAD, "tilt": BAD},
    ]
    assert host.standing(5) == {}
    assert host.hear("DDATA", "temp 2", 6) == []


def test_the_will_of_an_earlier_connection_is_ignored():
    host = Host()
    host.hear("NBIRTH", "node birth")
    host.hear("NBIRTH", "next node birth")
    assert host.hear("NDEATH", "node death") == []
    assert host.standing(500) == {NODE: {"supply": 24}}


@pytest.mark.parametrize("births", [["next node birth"], ["node birth", "next node birth"]])
def test_a_misnumbered_death_is_believed_once_the_node_stays_silent(births):
    host = Host()
    for birth in births:
        host.hear("NBIRTH", birth)
    host.hear("NDEATH", "node death", 100)
    assert host.standing(105) == {NODE: {"supply": 24}}
    assert host.standing(111) == {NODE: {"supply": BAD}}
    assert host.standing(115) == {}


def test_a_node_that_speaks_after_a_misnumbered_death_lives():
    host = Host()
    host.hear("NBIRTH", "next node birth")
    host.hear("NDEATH", "node death", 1)
    host.hear("DBIRTH", "device birth", 2)
    assert host.standing(500) == {NODE: {"supply": 24}, DEVICE: BORN}


@pytest.mark.parametrize("rebirth", [False, True])
def test_in_a_resumed_session_values_stand_and_nodes_are_asked_for_what_was_missed(rebirth):
    host = Host(rebirth=rebirth).born()
    host.send("", resumed=True)
    assert host.standing(5)[DEVICE] == BORN
    assert len(host.published) == rebirth


def test_a_node_whose_birth_was_missed_is_named_with_the_remedy():
    host = Host()
    host.hear("DDATA", "temp 2")
    assert "rebirth = true" in host.decoder.take_unread()[DEVICE].advice


def test_nothing_is_held_if_deaths_would_not_be_heard_or_in_a_new_session():
    deaf = Host(pattern="spBv1.0/melt/+/edge/furnace")
    assert deaf.hear("DBIRTH", "device birth") == [(DEVICE, START, BORN)]
    assert deaf.standing(5) == {}
    host = Host().born()
    host.send("", restarted=True)
    assert host.standing(5) == {}
    assert host.hear("DDATA", "temp 2") == []


def test_a_new_birth_replaces_aliases_and_metrics():
    host = Host(["temp", "flow", "tilt"]).born()
    host.hear("NBIRTH", "next node birth", 0.1)
    host.hear("DBIRTH", "device birth, aliases swapped", 0.2)
    assert host.hear("DDATA", "temp 2", 1)[0][2] == {"temp": 1538.5, "flow": 1540, "tilt": BAD}


def test_the_sequence_wraps_and_a_resent_message_is_a_repeat():
    host = Host()
    host.hear("NBIRTH", "node birth at 254")
    host.hear("DBIRTH", "device birth at 255")
    assert host.hear("DDATA", "temp 0", 1)
    assert not host.hear("DDATA", "temp 0", 1)
    assert host.standing(9)[DEVICE] == {**BORN, "temp": 1530}
    assert host.drops == {"repeat": 1}


def test_an_overtaken_message_fills_its_gap_but_undoes_nothing():
    host = Host(rebirth=True).born()
    host.hear("DDATA", "temp 3", 2)
    host.standing(3)
    host.hear("DDATA", "temp and tilt 2", 3.1)
    assert host.standing(9)[DEVICE] == {"temp": 1541, "tilt": -128}
    assert host.published == []


@pytest.mark.parametrize("rebirth", [False, True])
def test_after_a_lost_message_only_what_came_since_is_trusted(rebirth, caplog):
    host = Host(rebirth=rebirth).born()
    host.hear("DDATA", "temp 3", 2)
    assert host.standing(5) == {NODE: {"supply": BAD}, DEVICE: {"temp": 1541, "tilt": BAD}}
    assert host.drops == {"sequence-gap": 1}
    assert len(host.published) == rebirth
    assert ("rebirth = true" in caplog.text) != rebirth


def test_a_late_joiner_reads_only_what_is_plain_and_never_asks_unless_allowed():
    host = Host()
    assert host.hear("DDATA", "named 2") == [(DEVICE, START, {"temp": 1500})]  # the integer's sign is unknown
    assert host.hear("DDATA", "temp 3") == []
    assert host.standing(60) == {}
    assert host.drops["no-birth"] == 1
    assert host.published == []


def test_rebirth_is_asked_for_twice_a_minute_until_the_birth_comes():
    host = Host(rebirth=True)
    for second in range(60):
        host.hear("DDATA", f"temp {2 + second % 2}", second)
        host.standing(second)
    assert host.published[0] == ("spBv1.0/melt/NCMD/edge", PAYLOADS["rebirth"])
    assert len(host.published) == 2
    host.born().standing(200)
    assert len(host.published) == 2


def test_many_nodes_are_asked_a_few_at_a_time_and_a_named_one_unprompted():
    host = Host(rebirth=True)
    for node in range(20):
        host.send(f"spBv1.0/melt/NDATA/{node}", PAYLOADS["node data 2"])
    host.tick(NOW)
    assert len(host.published) == 5
    named = Host(pattern="spBv1.0/melt/+/edge/#", rebirth=True)
    named.tick(START)
    assert named.published == [("spBv1.0/melt/NCMD/edge", PAYLOADS["rebirth"])]


@pytest.mark.parametrize("format", ["auto", "sparkplug"])
def test_a_new_model_gets_births_and_standing_values_that_no_model_wanted(format):
    host = Host(["temp"], format=format).born()
    host.hear("DDATA", "temp and tilt 2", 2)
    host.want("tilt", "supply")
    assert host.standing(5) == {DEVICE: {"tilt": -128}, NODE: {"supply": 24}}
    host.hear("DDATA", "temp 3", 6)
    host.want("temp")
    assert host.standing(9) == {DEVICE: {"temp": 1541}}
    host.hear("NDEATH", "node death", 10)
    host.want("tilt", "supply")
    assert host.standing(12) == {}
