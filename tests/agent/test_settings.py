import pytest

from support.models import echo_model, saved
from tuyere.agent.settings.loader import read_settings

SOUND = """name = "Ofen Süd"
[broker]
url = "mqtt://127.0.0.1:1"
[sources.kiln]
type = "mqtt"
topic = "plant/+"
[models.echo]
file = "echo.tuyere"
"""


@pytest.fixture
def path(tmp_path):
    saved(echo_model(), tmp_path / "echo.tuyere")
    (tmp_path / "cut.tuyere").write_bytes((tmp_path / "echo.tuyere").read_bytes()[:300])
    return tmp_path / "gateway.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_read_as_notepad_saves_them(path, encoding):
    path.write_text(SOUND, encoding, newline="\r\n")
    settings = read_settings(path)
    assert (settings.name, settings.models["echo"].file) == ("Ofen Süd", path.with_name("echo.tuyere"))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"plant/+"', '"plant/+"\nformat = "jsn"', 'sources.kiln.format: unknown "jsn"; choose '),
        ("topic =", "topics =", 'sources.kiln: unknown setting "topics"; choose '),
        ('"plant/+"', '"plant/#/x"', "sources.kiln: in the topic"),
        ('"mqtt"', '"mqt"', 'sources.kiln.type: unknown "mqt"; choose '),
        ('"mqtt"\ntopic = "plant/+"', '"serial"', "sources.kiln: it needs port"),
        (
            '"mqtt"\ntopic = "plant/+"',
            '"serial"\nport = "x"\nparity = "E"',
            "parity: unknown 'E'; choose even, none or odd",
        ),
        ("mqtt://", "http://op:hunter2@", "broker: write the broker's URL as"),
        (
            "[broker]",
            '[broker]\nusername = "op"\npassword = "hunter2"',
            "broker.password: a secret is not written here",
        ),
        (
            "[broker]",
            '[broker]\nusername = "op"\npassword = { env = "NO_SUCH" }',
            "$NO_SUCH is empty or not set",
        ),
        ("[broker]", '[http]\nlisten = "192.0.2.1:8080"\n[broker]', "http.token: anywhere but loopback"),
        ("[broker]", 'zone = "CEST"\n[broker]', 'unknown time zone "CEST"'),
        ("[sources.kiln]", "[sources]", "as in [sources.NAME]"),
        ('"echo.tuyere"', '"C:\\Users\\echo.tuyere"', "'single quotes'"),
        ('"echo.tuyere"', '"none.tuyere"', "none.tuyere: No such file"),
        ('"echo.tuyere"', '"cut.tuyere"', "cut.tuyere: damaged"),
        ("file =", 'sources = ["oven"]\nfile =', 'models.echo.sources: unknown "oven"; choose kiln'),
        ("file =", 'inputs = { z = "y" }\nfile =', 'models.echo.inputs: the model has no "z"; it has a or b'),
        ("file =", 'stale_after = "soon"\nfile =', 'models.echo.stale_after: "soon" is not a duration'),
        ("[broker]", '[alarms.hot]\nsignal = "a"\n[broker]', "alarms.hot: give one of above or below"),
        ("[broker]", '[alarms.hot]\nwhen = "a >"\n[broker]', "alarms.hot.when: "),
    ],
)
def test_a_mistake_is_one_line_and_nothing_is_opened(path, tuyere, old, new, complaint):
    path.write_text(SOUND.replace(old, new), "utf-8")
    (line,) = tuyere("run", path, fails=True).err.splitlines()
    assert tuyere("run", path, "--check", fails=True).err == f"{line}\n"
    assert complaint in line
    assert "hunter2" not in line
    assert not path.with_name("tuyere-state").exists()


PLC = """[sources.plc]
type = "modbus"
url = "tcp://127.0.0.1:1"
tags = [{{ name = "{}", address = 0, type = "int16" }}, {{ name = "{}", address = 1, type = "int16" }}]
[models.echo]
file = "echo.tuyere"
"""


def test_check_says_what_a_plcs_tags_will_feed(path, tuyere):
    def check(*tags, more="", **how):
        path.write_text(PLC.format(*tags) + more)
        return tuyere("run", path, "--check", **how).err

    assert check("a", "b") == "echo (echo) takes from plc: a, b\nThe settings and models are sound.\n"
    assert 'models.echo: no source has "b"; they have "a", "B"' in check("a", "B")
    assert 'models.echo: no source has "a", "b"' in check("A", "B", fails=True)
    assert "no source has" not in check("A", "B", more='inputs = { a = "A", b = "B" }')
    assert 'alarms: no source has "c"' in check(
        "a", "b", more='[alarms.x]\nsignal = "c"\nabove = 1', fails=True
    )
    assert 'no alarm is named "stael"' in check(
        "a", "b", more='[suppress.x]\nwhen = "a > 1"\nalarms = ["stael"]'
    )


def test_check_lists_limits_and_says_what_it_cannot_know(path, tuyere):
    path.write_text(
        SOUND + '[alarms.hot]\nsignal = "tmep"\nabove = 1\n[alarms.dry]\nwhen = "a > flow"', "utf-8"
    )
    assert tuyere("run", path, "--check").err.splitlines()[1:] == [
        "hot (limit) takes from kiln: tmep",
        "dry (limit) takes from kiln: a, flow",
        "The settings and models are sound.",
        'Whether "kiln" will send those names is not checked; `tuyere listen` shows it.',
    ]


def test_a_near_name_is_reported_with_the_table_that_has_it(path, tuyere):
    more = """inputs = { a = "temperature" }
devices = ["plc1"]
[sources.plc]
type = "modbus"
url = "tcp://127.0.0.1:1"
device = "plc-1"
tags = [{ name = "b", address = 0, type = "int16" }]
[alarms.hot]
when = "temprature > 1"
devices = ["plc_1"]
"""
    path.write_text(SOUND + more, "utf-8")
    said = tuyere("run", path, "--check").err
    assert 'alarms.hot: no model reads "temprature"; did you mean "temperature"?' in said
    assert 'alarms.hot: no trained or listed device fits "plc_1"; did you mean "plc-1"?' in said
    assert 'models.echo: no trained or listed device fits "plc1"; did you mean "plc-1"?' in said
