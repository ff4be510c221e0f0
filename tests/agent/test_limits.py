"""Limits and plant states, as the settings make them."""

from contextlib import closing

import pytest

from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import plans_of
from tuyere.agent.settings.loader import check_settings
from tuyere.delivery import Delivery
from tuyere.engine.clocks import Clocks

SOURCES = {"s": {"type": "serial", "port": "loop://"}}
START = 1_700_000_000


@pytest.mark.parametrize("condition", [{"signal": "a", "above": 5}, {"when": "a > 5"}])
@pytest.mark.parametrize(
    ("message", "delay", "said"),
    [
        ("hot, for $duration", 0, "hot"),
        ("hot, for $duration and dry, for $duration", 0, "hot and dry"),
        ("hot, for $duration", 2, "hot, for 2 s"),
        ("hot, for $duration; look at $device", 0, "hot; look at d"),
        ("hot, for $duration; look at $device", 2, "hot, for 2 s; look at d"),
    ],
)
def test_a_message_says_how_long_only_if_time_has_passed(tmp_path, condition, message, delay, said):
    limit = {**condition, "message": message, "on_delay": delay}
    settings = check_settings({"sources": SOURCES, "alarms": {"hot": limit}}, tmp_path)
    with closing(Gateway(settings, plans_of(settings))) as gateway:
        for second in range(4):
            line = b'{"device":"d","time":%d,"a":9}' % (START + second)
            gateway.feeds.take("s", Delivery([b""], [line]), Clocks(START + second, second))
        assert [alarm.message for alarm in gateway.book.standing.values()] == [said]


def test_limits_and_states_keep_the_fingerprints_that_0_2_0_kept_their_checkpoints_under(tmp_path):
    tables = {
        "sources": SOURCES,
        "alarms": {"hot": {"signal": "a", "above": 5}, "odd": {"when": "a > 5 and b < 3"}},
        "suppress": {"cleaning": {"when": "b > 9 or mode == 'cip'"}},
    }
    assert {plan.key: plan.fingerprint for plan in plans_of(check_settings(tables, tmp_path))} == {
        "suppress/cleaning": "0dc902af4126a6d3",
        "limits/when/odd": "0331440f605f16aa",
        "limits": "5a0c9bc54b87e8da",
    }
