"""Flow logs on a gateway.

nfdump.csv is what nfdump 1.7.1 printed, with `-B`, for a made-up capture file. nfdump_1.7.5.csv is what that
version printed for the same flows, with the flags that the manual gives.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.decoding import NOW, START, Decoding
from tuyere.block import BAD, code_of
from tuyere.formats.flows import FEATURES, TEXT
from tuyere.formats.flows.format import FLOWS_TO_EARN, FREE_HOSTS, OTHER_HOSTS
from tuyere.model import Input
from tuyere_sim.flows import FlowOptions, simulate_flows
from tuyere_sim.flows.logs import SHAPES

ZEEK, EVE, NFDUMP, NEWER_NFDUMP = (
    Path(__file__).with_name(name).read_bytes().splitlines()
    for name in ("zeek_conn.log", "suricata_eve_flow.jsonl", "nfdump.csv", "nfdump_1.7.5.csv")
)
KNOCK = next(line for line in ZEEK if b"\tS0\t" in line)
POLL = {
    "destination": code_of("192.0.2.50"), "source_port": 49822, "destination_port": 502,
    "protocol": code_of("tcp"), "tcp_state": code_of("closed"), "duration": 11.5,
    "packets_out": 28, "bytes_out": 1752, "packets_back": 26, "bytes_back": 2546,
}  # fmt: skip


def decoding(format="flows"):
    return Decoding(FEATURES, text=TEXT, format=format)


@pytest.mark.parametrize("format", ["flows", "auto"])
@pytest.mark.parametrize("log", [ZEEK, EVE], ids=["zeek", "suricata"])
def test_zeek_and_suricata_give_the_same_features_for_the_same_flow(log, format):
    reader = decoding(format)
    assert reader.send("", *log)[-1] == ("192.0.2.21", START + 11.75, POLL)
    assert not reader.drops


def test_an_unanswered_connection_has_every_feature():
    source, _, values = decoding().send("", *ZEEK)[0]
    assert source == "192.0.2.33"
    assert values.keys() == set(FEATURES)
    assert (values["tcp_state"], values["duration"], values["packets_back"]) == (code_of("attempt"), 0, 0)


def test_nfdump_is_read_in_the_gateways_zone_and_its_summary_is_no_flow():
    reader = decoding()
    knock, _, ping, poll = reader.send("", *NFDUMP)
    sizes = {"packets_out": 3, "bytes_out": 132, "packets_back": 3, "bytes_back": 170}
    assert poll == ("192.0.2.21", START + 11 - 3600, POLL | sizes)
    assert knock[2]["tcp_state"] == code_of("attempt")
    assert (ping[2]["protocol"], ping[2]["destination_port"]) == (code_of("icmp"), 0)
    assert not reader.drops


def test_nfdump_without_addresses_or_replies_lacks_those_features():
    header, line = (
        "te,td,sp,dp,pr,flg,fwd,stos,pkt,byt,label",
        "2026-03-10 09:15:00,4.5,53,53,UDP,.A....,0,0,2,209,x",
    )
    ((device, time, values),) = decoding().send("", header, line)
    assert (device, time, values["bytes_out"]) == ("port", START, 209)
    assert set(FEATURES) - values.keys() == {"destination", "packets_back", "bytes_back"}


def test_the_advised_csv_of_newer_nfdump_gives_every_feature_as_the_older_did(caplog):
    def features(log):
        return sorted((device, *values.items()) for device, _, values in decoding().send("", *log))

    assert features(NEWER_NFDUMP) == features(NFDUMP)
    assert not caplog.messages


@pytest.mark.parametrize("format", ["flows", "auto"])
def test_a_log_that_lacks_what_a_model_needs_is_told_of_once_with_the_remedy(caplog, format):
    header = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows"
    line = "2026-03-10 08:15:01.000,0.000,6,192.0.2.33,51544,192.0.2.50,502,1,40,1"
    reader = Decoding(FEATURES[:-1], text=TEXT, format=format)
    for _ in range(2):
        reader.send("", header, line)
    reader.decoder.names_seen()
    (said,) = caplog.messages
    assert "no column for tcp_state, packets_back;" in said and "%flg" in said


def test_the_short_csv_of_newer_nfdump():
    header = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows"
    ((device, time, values),) = decoding().send(
        "", header, "2026-03-10 09:15:00.250,9.000,6,10.0.0.1,51000,10.0.0.2,80,6,693,1"
    )
    assert (device, time, values["protocol"], values["bytes_out"]) == (
        "10.0.0.1",
        START + 9.25,
        code_of("tcp"),
        693,
    )


@pytest.mark.parametrize("log", [ZEEK, NFDUMP, NEWER_NFDUMP], ids=["zeek", "nfdump", "1.7.5"])
def test_lines_that_come_without_their_header_are_taken_for_the_usual_columns(log):
    records = [line for line in log if line[:1].isdigit()]
    assert decoding().send("flows", *records) == decoding().send("", *log)


def test_another_zeek_log_is_not_mistaken_for_flows():
    reader = decoding()
    assert reader.send("", "#fields\t" + "\t".join(f"f{n}" for n in range(22)), KNOCK) == []
    assert reader.drops == {"not-a-flow": 1}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_simulated_log_reads_back_as_the_flows_that_it_was_made_of(shape):
    made = simulate_flows(FlowOptions(duration=300, attacks=1, flows=50, shape=shape))
    rows, recording = decoding().send("", *made.header, *made.lines), made.recording
    assert [device for device, _, _ in rows] == [recording.devices[index] for index in recording.device]
    found = [list(values.values()) for _, _, values in rows]
    np.testing.assert_allclose(found, recording.columns(FEATURES), rtol=0, atol=1e-3)


def test_a_bad_line_costs_only_itself():
    reader = decoding()
    rows = reader.send(
        "", EVE[0], EVE[0][:90], b"\xff\xfe", *ZEEK[:8], KNOCK[:40], KNOCK.replace(b"\t60\t", b"\tx\t")
    )
    assert [values["bytes_out"] for _, _, values in rows] == [1752, BAD]
    assert sum(reader.drops.values()) == 3


def test_a_flow_without_a_readable_time_is_dated_by_arrival():
    event = json.loads(EVE[0])
    event["timestamp"] = event["flow"]["end"] = "soon"
    ((_, time, values),) = decoding().send("ids", json.dumps(event, indent=2))
    assert (time, values["duration"]) == (NOW, 11)


def test_a_retained_flow_is_not_counted_again():
    reader = decoding()
    assert reader.send("ids", EVE[0], retained=True) == []
    assert reader.drops == {"retained": 1}


def test_forged_sources_share_one_device_and_a_real_newcomer_still_gets_its_own():
    reader = decoding()
    forged = [KNOCK.replace(b"192.0.2.33", b"198.18.%d.%d" % divmod(n, 256)) for n in range(30_000)]
    assert len(reader.send("", *forged)) == 30_000
    assert len(reader.context.devices.names) == FREE_HOSTS + 1
    devices = [device for device, _, _ in reader.send("", *[KNOCK] * 10)]
    assert devices == [OTHER_HOSTS] * (FLOWS_TO_EARN - 1) + ["192.0.2.33"] * (11 - FLOWS_TO_EARN)


@st.composite
def damaged(draw):
    line = draw(st.sampled_from(ZEEK + EVE + NFDUMP))
    at, junk = (
        draw(st.integers(0, len(line))),
        draw(st.sampled_from([b"", b"\t", b",", b'"', b"-", b"e999", b"\xff"])),
    )
    return (
        line[:at] + junk + line[at + draw(st.integers(0, 3)) :]
        if junk != b'"' or b"{" not in line
        else line[:at]
    )


@given(st.lists(damaged(), max_size=20), st.integers(0, 20))
def test_damaged_lines_never_raise_and_read_the_same_however_they_are_delivered(lines, cut):
    def features(rows):
        return [(device, values) for device, _, values in rows]

    whole, parts = decoding(), decoding()
    lines = [*ZEEK[:8], *lines]
    assert features(whole.send("", *lines)) == features(
        parts.send("", *lines[:cut]) + parts.send("", *lines[cut:])
    )


def test_a_header_outlasts_a_change_of_model():
    reader = decoding("auto")
    reader.send("", "#fields\tid.orig_h\tid.resp_h\tts\tconn_state\torig_ip_bytes")
    reader.decoder.want([Input(name=name) for name in FEATURES[1:]])
    ((device, _, values),) = reader.send("", f"10.0.0.1\t10.0.0.2\t{START}\tS0\t60")
    assert (device, values["bytes_out"]) == ("10.0.0.1", 60)


def test_a_model_may_also_read_a_logs_own_fields():
    reader = Decoding([*FEATURES, "service", "orig_bytes"], text=[*TEXT, "service"])
    assert reader.values("", *ZEEK)[1] == POLL | {"service": code_of("modbus"), "orig_bytes": 288}
    assert reader.values("", *EVE) == [POLL]


@pytest.mark.parametrize(
    ("written", "protocol"),
    [(b"TCP.", BAD), (b"#N/A", BAD), (b"6.0", code_of("tcp")), (b"SCTP", code_of("other"))],
)
def test_an_odd_protocol_leaves_the_ports_as_they_were_logged(written, protocol):
    (values,) = decoding().values("", NFDUMP[0], NFDUMP[4].replace(b"TCP", written))
    assert (values["protocol"], values["source_port"]) == (protocol, 49822)


@pytest.mark.parametrize(("flags", "state"), [(b"  0xc2", "attempt"), (b"0x5b", "closed"), (b"?!", "nan")])
def test_tcp_flags_may_be_a_number(flags, state):
    (values,) = decoding().values("", NFDUMP[0], NFDUMP[4].replace(b"...AP.SF", flags))
    assert values["tcp_state"] == code_of(state)


def test_only_zeeks_own_unset_duration_is_zero():
    header, line = "#fields\tts\tid.orig_h\tid.resp_h\tconn_state\torig_ip_bytes", f"{START}\ta\tb\tS0\t60"
    rows = decoding().values("", header, line, header + "\tduration", f"{line}\tnan", f"{line}\t-")
    assert [values.get("duration") for values in rows] == [None, None, 0]
