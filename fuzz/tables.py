"""A table is read and summed up as `inspect` would, or refused in one line."""

import re
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

from fuzz import contents
from tuyere.errors import TuyereError
from tuyere_trainer.commands.inspect import profiles
from tuyere_trainer.tables import TableOptions, describe, read_tables
from tuyere_trainer.tables.frames import readings

NEXT_FILE = b"\n====\n"
ZERO = re.compile(rb"(?i)0|off|false|e-|[^\0-\x7f]|proto|conn_state|flg")  # flows have zeros of their own
WORDS = (
    b'| |"|,|;|\n|time|date|tag|value|quality|a status|device|unit|millis|Time_ms|'
    b"_field|table|$RT_OFF$|*|^a$|"
    b'-1e12|-3e10|1e400|1e30|4503599627370497|99999999999999999999999|NaN|null|{}|[]|"\\ud800"|true|Good|192|'
    b"1,5|1.234|46094.5|1773389700|25:61|0001-01-01|9999-12-31 23:59:59|2026-10-25 02:30|2026-03-29 02:30|"
    b"2026-03-13T08:15+99:00|13/13/13|\xd9\xa3|\xef\xbc\x92026-03-13|\xff\xfe|\0"
).split(b"|")


def seeds() -> list[bytes]:
    return [
        *contents("tests/tables/historians/[a-z]*", "tests/flows/*.log", "tests/flows/*.jsonl"),
        b"Kiln 1\ndate;time;a;a quality;device\n;;[V];;\n"
        b"13.11.2111;11:11:11;1.234,5;Good;x\n13.11.2111;11:12;;Bad;y\n",
        b'time,tag,value,unit\n1,a,2,V\n2,"b",on,\n3,a,Bad Input,V\n',
        b'{"ts": 1, "a": {"b": [1, null]}, "c": "x"}\n{"ts": 2, "d": true}\n',
        b'[{"time": "2111-11-11T11:11:11Z", "a": 1}, {"a": NaN}]',
        b"t,a,t,b\n2111-11-11 11:11,1,2111-11-11 11:12,2\n",
        b"time,value\n2111-11-11,1\n2111-11-12,2\n2111-11-13,3"
        + NEXT_FILE
        + b"time,b\n2111-11-11,4\n2111-11-13,5",
        b"te;td;sa;sp;dp;pr;flg;pkt;byt\n2026-03-10 09:15:00;4,5;a;53;53;UDP;.A....;2;209\n",
    ]


def mutate(data: bytes, random: Random) -> bytes:
    """Whole cells and rows, since a table takes long to read and most single bytes change little."""
    parts = re.split(rb"([,;\t\n]|\": )", data or b"a\n1")
    for _ in range(random.randint(1, 3)):
        at, word = random.randrange(min(len(parts), random.choice([12, 9999]))), random.choice(WORDS)
        match random.randrange(6):
            case 0:
                parts = [word if part == parts[at] else part for part in parts]
            case 1:
                parts[at : at + random.randint(1, 20)] = parts[random.randrange(len(parts)) :][:20]
            case 2:
                cut = random.randint(0, len(parts[at]))
                parts[at] = (
                    parts[at][:cut] + random.choice([word, random.randbytes(1)]) + parts[at][cut + 1 :]
                )
            case 3:
                parts += [NEXT_FILE, *parts[: random.choice([at, 9999])]]
            case _:
                parts[at] = word
    return b"".join(parts)


def check(data: bytes) -> None:
    options = TableOptions(zone="Europe/Berlin" if len(data) % 2 else None)
    with TemporaryDirectory() as folder:
        paths = {Path(folder, f"{n}.csv"): content for n, content in enumerate(data.split(NEXT_FILE, 3))}
        for path, content in paths.items():
            path.write_bytes(content)
        try:
            recording = read_tables(list(paths), options)
        except TuyereError as error:
            assert "\n" not in str(error), "a message is one line"
            return
    assert np.isfinite(recording.time).all() and not np.isneginf(recording.values).any()
    assert sorted(recording.file_row) == list(range(len(recording)))
    assert ZERO.search(data) or not (recording.values == 0).any(), "bad input became 0"
    assert describe(recording) and list(profiles(recording)) and list(readings(recording))
