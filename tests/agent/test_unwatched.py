"""What is meant to be watched and is not, is an alarm. One cause is one alarm."""

import pytest

from support.anomaly import fleet, pump, recorded, train
from support.models import echo_model, saved
from support.simulation import Simulation
from tuyere.errors import TuyereError
from tuyere_trainer.training import add_known_answers

PATIENCE = 30
SOUND = {"temp": 70}
BOTH = {"temp": 70, "level": 50}
LONG = 2 * PATIENCE


def limit(name, signal, devices=()):
    scope = f"devices = {list(devices)}\n"
    return f'[alarms.{name}]\nsignal = "{signal}"\nabove = 85\nstale_after = {PATIENCE}\n{scope}'


HOT = limit("hot", "temp")
FULL = limit("full", "level")
MISSPELT = limit("full", "levle")


def tanks(count):
    return {f"tank-{n}": SOUND for n in range(count)}


def save_detector(folder, devices, signals):
    model = train(fleet({name: pump(200, n, signals) for n, name in enumerate(devices)}))
    add_known_answers(model, recorded(pump(200, 0, signals)))
    saved(model, folder / "pump.tuyere")


# The roll call


def test_a_misspelt_signal_is_a_notice_and_then_an_alarm_with_its_near_name(tmp_path):
    with Simulation(tmp_path, HOT + MISSPELT) as plant:
        plant.keep_sending(15, 5, tank=BOTH)
        assert not plant.raised
        said = 'nothing has sent "levle", for alarms.full; did you mean "level"?'
        assert plant.gateway.roll_call.notices == [f"so far, {said}"]
        plant.keep_sending(LONG, 5, tank=BOTH)
        assert plant.raised == [("gw", "unheard-signals")]
        assert plant.alarm("unheard-signals").message.startswith(said)


def test_an_unheard_signal_stands_over_a_restart_until_it_comes(tmp_path):
    with Simulation(tmp_path, HOT + FULL) as plant:
        plant.keep_sending(LONG, 5, tank=SOUND)
        plant.restart()
        plant.keep_sending(LONG, 5, tank=SOUND)
        assert [it.state for it in plant.announced] == ["active"]
        plant.keep_sending(10, 5, tank=BOTH)
        assert not plant.standing


def test_a_device_that_a_limit_names_in_full_must_send_its_signal(tmp_path):
    named = ["tank", "silo"]
    with Simulation(tmp_path, limit("hot", "temp", named) + limit("full", "level", named)) as plant:
        plant.keep_sending(LONG, 5, tank=BOTH, silo=SOUND)
        assert plant.raised == [("gw", "unheard-signals")]
        assert '"level of silo"' in plant.alarm("unheard-signals").message


def test_devices_that_send_different_signals_are_sound(tmp_path):
    with Simulation(tmp_path, HOT + FULL) as plant:
        plant.keep_sending(3 * LONG, 5, tank=SOUND, silo={"level": 50})
        assert not plant.raised


def test_a_device_that_cannot_be_read_is_one_alarm_which_says_why(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        for _ in range(20):
            plant.send_bytes("tank", b'{"temp": 7')
            plant.wait(5)
        assert plant.raised == [("tank", "stale")]
        assert "damaged or cut short" in plant.alarm("stale").message


@pytest.mark.parametrize("unread", [b"70,50", b'{"level": 5'])
def test_messages_that_could_not_be_read_do_not_hide_an_unheard_signal(tmp_path, unread):
    with Simulation(tmp_path, HOT + FULL) as plant:
        for _ in range(3):
            plant.send_bytes("tank", unread)
        plant.wait(5)
        plant.keep_sending(LONG, 5, tank=SOUND)
        assert plant.raised == [("gw", "unheard-signals")]


def test_a_device_that_comes_late_is_given_time_for_each_of_its_signals(tmp_path):
    with Simulation(tmp_path, limit("hot", "temp", ["silo"]) + limit("full", "level", ["silo"])) as plant:
        plant.keep_sending(LONG, 5, tank=BOTH)
        plant.keep_sending(10, 5, silo=SOUND)
        plant.keep_sending(10, 5, silo=BOTH)
        assert plant.raised == [("gw", "unheard-devices")]


def test_ten_of_eighty_trained_devices_are_one_alarm_that_can_be_forgotten_for_good(tmp_path):
    save_detector(tmp_path, [f"p{n}" for n in range(80)], "ab")
    served = {f"p{n}": {"a": 10, "b": 20} for n in range(10)}
    settings = '[models.pump]\nfile = "pump.tuyere"\nalarms.stuck.enabled = false'
    with Simulation(tmp_path, settings) as plant:
        plant.keep_sending(LONG, 5, **served)
        assert plant.raised == [("gw", "unheard-devices")]
        alarm = plant.alarm("unheard-devices")
        assert "70 of the 80 devices" in alarm.message
        plant.command("forget", occurrence=alarm.occurrence)
        plant.kill()
        plant.restart()
        plant.keep_sending(LONG, 5, **served)
        assert plant.raised == [("gw", "unheard-devices")]
        assert not plant.standing


@pytest.mark.parametrize(
    ("settings", "name", "said"),
    [
        (MISSPELT, "unheard-signals", 'did you mean "level"? Correct the settings or the sender.'),
        (limit("hot", "temp", ["tnak"]), "unheard-devices", "from the 1 device that"),
        (limit("hot", "temp", ["x", "y"]), "unheard-devices", "from any of the 2 devices that"),
    ],
)
def test_the_roll_call_asks_for_a_correction_and_gives_the_whole_command(tmp_path, settings, name, said):
    with Simulation(tmp_path, settings) as plant:
        with pytest.raises(TuyereError, match="there is no device or alarm"):
            plant.command("forget", device=name)
        plant.keep_sending(LONG, 5, tank=BOTH)
        message = plant.alarm(name).message
        assert said in message
        assert message.endswith(
            f"Only if what is missing is rightly absent, run `tuyere alarms forget {name}`"
        )
        plant.command("forget", device=name)
        assert not plant.standing


@pytest.mark.parametrize("heard", [{}, {"spare": SOUND}])
def test_a_limit_whose_devices_are_all_forgotten_misses_no_signal(tmp_path, heard):
    with Simulation(tmp_path, HOT + limit("spare-hot", "temp", ["spare"])) as plant:
        plant.keep_sending(20, 5, tank=SOUND, **heard)
        plant.keep_sending(LONG, 5, tank=SOUND)
        plant.command("forget", device="spare")
        plant.keep_sending(LONG, 5, tank=SOUND)
        plant.restart()
        plant.keep_sending(LONG, 5, tank=SOUND)
        assert len(plant.raised) == 1
        assert not plant.standing
        assert not plant.gateway.roll_call.notices


def test_an_unheard_signal_names_only_the_limits_that_lack_it(tmp_path):
    scoped = limit("silo-hot", "temp", ["silo"]) + limit("silo-full", "level", ["silo"])
    with Simulation(tmp_path, HOT + scoped) as plant:
        plant.keep_sending(LONG, 5, tank=SOUND, silo={"level": 50})
        assert "for alarms.silo-hot;" in plant.alarm("unheard-signals").message


def test_check_suggests_near_names(tmp_path, tuyere):
    save_detector(tmp_path, ["pump-0", "pump-1"], ["level", "flow"])
    path = tmp_path / "gateway.toml"
    path.write_text('[models.pump]\nfile = "pump.tuyere"\n' + limit("full", "levle", ["pmup-1"]))
    said = tuyere("run", path, "--check", "--broker", "mqtt://127.0.0.1:1", "--topic", "plant/+").err
    assert 'no model reads "levle"; did you mean "level"?' in said
    assert 'fits "pmup-1"; did you mean "pump-1"?' in said


# Senders that nothing judges

NOISE = b"\x00\xff\xfe\x01"


def keep_sending_bytes(plant, seconds, **payloads):
    """Beside a sound tank."""
    for _ in range(seconds // 5):
        for device, payload in payloads.items():
            plant.send_bytes(device, payload)
        plant.keep_sending(5, 5, tank=SOUND)


def test_misnaming_and_unreadable_senders_are_one_alarm_until_they_are_judged(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        keep_sending_bytes(plant, PATIENCE, b=b'{"Temp": 99}', c=NOISE)
        assert not plant.raised
        keep_sending_bytes(plant, PATIENCE, b=b'{"Temp": 99}', c=NOISE)
        message = plant.alarm("unjudged-devices").message
        assert 'b: it sends "Temp", not "temp"; c: a message is in no known format' in message
        plant.kill()
        plant.restart()
        keep_sending_bytes(plant, LONG, b=b'{"temp": 70}', c=NOISE)
        assert plant.standing == {("gw", "unjudged-devices")}
        keep_sending_bytes(plant, 10, b=b'{"temp": 70}', c=b'{"temp": 70}')
        assert plant.raised == [("gw", "unjudged-devices")]
        assert not plant.standing


@pytest.mark.parametrize("target", ["b", "unjudged-devices"])
def test_an_unjudged_sender_can_be_forgotten_for_good(tmp_path, target):
    with Simulation(tmp_path, HOT) as plant:
        keep_sending_bytes(plant, LONG, b=b'{"tmep": 99}')
        plant.command("forget", device=target)
        keep_sending_bytes(plant, LONG, b=b'{"tmep": 99}')
        plant.restart()
        keep_sending_bytes(plant, LONG, b=b'{"tmep": 99}')
        assert plant.raised == [("gw", "unjudged-devices")]
        assert not plant.standing


def test_other_kinds_of_device_and_chatter_are_no_alarm(tmp_path):
    chatter = {
        "meter": b'{"kwh": 5, "temp2": 7, "time": 1780000000}',
        "status": b"online",
        "bridge": b'{"state": "online"}',
        "config": b'{"name": "Temp", "state_topic": "plant/tank"}',
        "devices": b'["tank", "meter"]',
        "log": b"12:00:01 INFO: started, all well",
        "modes": b"hand,auto",
        "gone": b"",
    }
    with Simulation(tmp_path, HOT) as plant:
        keep_sending_bytes(plant, LONG, tank=b'{"Temp": 1}', **chatter)
        keep_sending_bytes(plant, 10, stray=NOISE)
        keep_sending_bytes(plant, LONG, meter=NOISE)
        assert not plant.raised


@pytest.mark.parametrize(
    "settings", [limit("hot", "temp", ["tank*"]), HOT + '[sources.plant]\ntopic = "plant/#"']
)
def test_noise_is_no_alarm_where_it_need_not_be_a_watched_devices(tmp_path, settings):
    with Simulation(tmp_path, settings) as plant:
        keep_sending_bytes(plant, LONG, camera=NOISE)
        assert not plant.raised


def test_retained_messages_do_not_make_an_unjudged_sender(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        plant.send("b", retain=True, Temp=99)
        for _ in range(4):
            plant.broker.reachable = False
            plant.wait(1)
            plant.broker.reachable = True
            keep_sending_bytes(plant, 20)
        assert not plant.raised


# Stale devices and signals


def test_a_predictors_dead_input_is_stale_until_it_reads_again(tmp_path):
    saved(echo_model(), tmp_path / "echo.tuyere")
    with Simulation(tmp_path, '[models.echo]\nfile = "echo.tuyere"') as plant:
        plant.keep_sending(5, 1, kiln={"a": 1, "b": 2})
        plant.keep_sending(40, 1, kiln={"a": 1})
        assert [(it.name, it.signal) for it in plant.announced] == [("stale", "b")]
        plant.keep_sending(5, 1, kiln={"a": 1, "b": 2})
        assert not plant.standing


def test_a_forgotten_device_is_not_missed_for_a_signal_that_it_no_longer_has(tmp_path):
    with Simulation(tmp_path, HOT + FULL) as plant:
        plant.keep_sending(20, 5, tank=BOTH, silo=BOTH)
        plant.keep_sending(LONG, 5, tank=SOUND, silo=BOTH)
        assert plant.alarm("stale").key.signal == "level"
        plant.command("forget", device="tank")
        plant.keep_sending(LONG, 5, tank=SOUND, silo=BOTH)
        assert not plant.standing


def test_a_signal_that_only_a_forgotten_device_had_is_unheard(tmp_path):
    with Simulation(tmp_path, HOT + FULL) as plant:
        plant.keep_sending(20, 5, tank=SOUND, silo=BOTH)
        plant.command("forget", device="silo")
        plant.keep_sending(LONG, 5, tank=SOUND)
        assert plant.raised == [("gw", "unheard-signals")]


def test_a_device_that_one_limit_misses_stays_stale_over_a_restart_though_another_hears_it(tmp_path):
    with Simulation(tmp_path, HOT + limit("full", "level", ["tank*"])) as plant:
        plant.keep_sending(20, 5, tank=BOTH)
        plant.keep_sending(LONG, 5, tank=SOUND)
        plant.restart()
        plant.keep_sending(LONG, 5, tank=SOUND)
        assert [(it.name, it.state) for it in plant.announced] == [("stale", "active")]
        plant.keep_sending(10, 5, tank=BOTH)
        assert not plant.standing


def test_a_stale_device_clears_after_a_restart_beside_a_when(tmp_path):
    with Simulation(tmp_path, HOT + '[alarms.cold]\nwhen = "temp < 0"') as plant:
        plant.keep_sending(20, 5, tank=SOUND)
        plant.wait(LONG)
        plant.restart()
        assert plant.standing == {("tank", "stale")}
        plant.keep_sending(10, 5, tank=SOUND)
        assert not plant.standing


def test_a_stale_alarm_ends_when_nothing_misses_its_device_any_more(tmp_path):
    saved(echo_model(period=None, batch="b"), tmp_path / "echo.tuyere")
    settings = '[models.echo]\nfile = "echo.tuyere"\n'
    with Simulation(tmp_path, settings + "stale_after = 30") as plant:
        plant.keep_sending(20, 5, kiln={"a": 1, "b": 2})
        plant.wait(LONG)
        assert plant.standing == {("kiln", "stale")}
        plant.settings = settings
        plant.restart()
        plant.keep_sending(20, 5, kiln={"a": 1, "b": 2})
        assert not plant.standing


def test_a_forgotten_device_is_expected_again_once_it_has_been_heard(tmp_path):
    with Simulation(tmp_path, limit("hot", "temp", ["tank", "silo"])) as plant:
        plant.keep_sending(LONG, 5, tank=SOUND)
        plant.command("forget", device="silo")
        plant.keep_sending(15, 5, tank=SOUND, silo=SOUND)
        plant.keep_sending(LONG, 5, tank=SOUND)
        assert plant.standing == {("silo", "stale")}


def test_a_stale_device_is_not_blamed_for_a_bad_message_before_its_last_reading(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        plant.send_bytes("tank", b'{"temp": 7')
        plant.keep_sending(20, 5, tank=SOUND)
        plant.wait(LONG)
        assert "damaged" not in plant.alarm("stale").message


def test_a_silent_source_is_not_blamed_for_a_bad_message_before_its_last_reading(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        plant.send_bytes("tank-0", b'{"temp": 7')
        plant.keep_sending(20, 5, **tanks(3))
        plant.wait(LONG)
        assert "damaged" not in plant.alarm("source-silent").message


def run_backwards(plant, fields, step=5):
    start = plant.now - 100
    for n in range(LONG // 5):
        plant.send("tank", time=start - step * n, **fields)
        plant.wait(5)


def test_a_device_whose_clock_runs_backwards_is_judged_by_a_limit_and_not_stale(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        plant.keep_sending(20, 5, tank=SOUND)
        run_backwards(plant, {"temp": 99})
        assert plant.raised == [("tank", "hot")]
        plant.wait(LONG)
        assert ("tank", "stale") in plant.standing


@pytest.mark.parametrize(("fields", "step"), [(SOUND, 5), (BOTH, 0)])
def test_late_readings_that_lack_a_signal_or_repeat_leave_a_device_stale(tmp_path, fields, step):
    with Simulation(tmp_path, HOT + FULL) as plant:
        plant.keep_sending(20, 5, tank=BOTH)
        run_backwards(plant, fields, step)
        assert "only old readings, which repeat or lack a signal" in plant.alarm("stale").message


# Floods


@pytest.fixture
def flooded(tmp_path):
    """Thirty tanks have fallen silent, and a silo goes on."""
    with Simulation(tmp_path, HOT) as plant:
        plant.keep_sending(20, 5, silo=SOUND, **tanks(30))
        plant.keep_sending(LONG, 5, silo=SOUND)
        yield plant


def test_a_flood_of_stale_devices_is_one_alarm(flooded):
    assert flooded.raised == [("gw", "many-stale")]
    assert flooded.alarm("many-stale").message.startswith("no readings from 30 devices")


def test_a_flood_stands_over_a_kill_until_its_last_device_is_back(flooded):
    flooded.kill()
    flooded.restart()
    flooded.keep_sending(LONG, 5, silo=SOUND, **tanks(29))
    assert flooded.alarm("many-stale").message == 'no readings from 1 device: "tank-29"'
    flooded.keep_sending(10, 5, silo=SOUND, **tanks(30))
    assert flooded.raised == [("gw", "many-stale")]
    assert not flooded.standing


def test_a_flood_can_be_forgotten_for_good(flooded):
    flooded.command("forget", occurrence=flooded.alarm("many-stale").occurrence)
    flooded.kill()
    flooded.restart()
    flooded.keep_sending(LONG, 5, silo=SOUND)
    assert flooded.raised == [("gw", "many-stale")]
    assert not flooded.standing


def test_a_flood_that_comes_a_reading_at_a_time_is_not_reworded_for_each(tmp_path):
    with Simulation(tmp_path, HOT + FULL) as plant:
        messages = set()
        for fields in [BOTH] * 3 + [SOUND] * 20:
            for n in range(100):
                plant.keep_sending(0.02, 0.02, **{f"tank-{n}": fields})
                messages.update(
                    it.message for it in plant.gateway.book.standing.values() if not it.key.signal
                )
        assert plant.alarm("many-stale").message.startswith('no valid "level" from 90 devices')
        assert len(messages) < 10


def test_a_source_whose_devices_all_fall_silent_is_the_one_alarm(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        plant.keep_sending(20, 5, **tanks(30))
        plant.wait(LONG)
        assert plant.raised == [("plant", "source-silent")]


# A full table


def test_a_full_table_is_an_alarm_until_ten_minutes_after_the_last_was_turned_away(tmp_path):
    with Simulation(tmp_path, "max_devices = 3\n" + HOT) as plant:
        plant.keep_sending(20, 5, **tanks(4))
        plant.keep_sending(580, 10, **tanks(3))
        assert plant.standing == {("gw", "too-many-devices")}
        plant.keep_sending(20, 10, **tanks(3))
        assert plant.raised == [("gw", "too-many-devices")]
        assert not plant.standing


def test_strays_cannot_lock_out_a_device_that_the_settings_name(tmp_path):
    with Simulation(tmp_path, "max_devices = 3\n" + limit("hot", "temp", ["silo", "tank-*"])) as plant:
        plant.keep_sending(5, 5, **tanks(10))
        plant.keep_sending(5, 5, silo={"temp": 90})
        assert ("silo", "hot") in plant.standing
