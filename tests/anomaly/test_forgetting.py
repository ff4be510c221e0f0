"""An operator says that trained devices are rightly absent."""

import pytest

from support.anomaly import pump, pumps_model
from tuyere.errors import TuyereError

UNHEARD = "unheard-devices"


@pytest.fixture
def alarm(site):
    site.start(pumps_model("p0", "p1", "p2"))
    site.send(p0=pump(200, 20), rows_a_tick=1)
    (found,) = site.on(UNHEARD)
    return found


@pytest.mark.parametrize(("field", "digits"), [("occurrence", 16), ("device", 4)])
def test_an_occurrence_forgets_all_that_its_alarm_misses_for_good(site, alarm, field, digits):
    assert site.command("forget", **{field: alarm.occurrence[:digits]}) == '"p1", "p2": no longer expected'
    site.start()
    site.send(p0=pump(200, 21), rows_a_tick=1)
    assert not site.on(UNHEARD)


def test_a_device_that_was_never_heard_can_be_forgotten_by_name(site, alarm):
    site.command("forget", device="p1")
    site.tick(5)
    assert '"p1"' not in site.on(UNHEARD)[0].message


def test_too_few_digits_forget_nothing(site, alarm):
    with pytest.raises(TuyereError, match="no device or alarm"):
        site.command("forget", device=alarm.occurrence[:3])
