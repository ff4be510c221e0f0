import sys

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's files")
def test_no_alarm_is_lost_or_renamed_through_kills_broker_restarts_a_full_disk_and_damage(tmp_path, detector):
    from support.drill import drill

    outcome = drill(tmp_path, detector, kills=6, broker_restarts=2, full_disks=1, damages=2)
    assert outcome.alarmed + outcome.under_an_earlier == outcome.faults >= outcome.alarmed > 0
    assert (outcome.lost, outcome.renamed, outcome.out_of_order, outcome.forgotten) == (0, 0, 0, 0)
