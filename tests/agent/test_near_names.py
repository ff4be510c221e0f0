import pytest

from tuyere.agent.unwatched.near_names import NearNames

NEAR = NearNames(["temp", "level", "flow", "bearing_temp", "vib_x", "zone1", "pumpA", "rpm"])


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        *((sent, "temp") for sent in ("TEMP", "tmep", "tmp", "tempp", "tenp")),
        *((sent, "bearing_temp") for sent in ("BearingTemp", "bearing-temp", "baering_temp")),
        ("levle", "level"),
    ],
)
def test_a_slip_is_near(sent, meant):
    assert NEAR.meant_by(sent) == meant


@pytest.mark.parametrize("sent", ["temp2", "time", "low", "vib_y", "zone2", "pumpB", "ppm", "lever", "", "_"])
def test_another_signal_is_not(sent):
    assert NEAR.meant_by(sent) is None
