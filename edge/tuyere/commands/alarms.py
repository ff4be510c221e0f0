"""List, acknowledge and shelve a running agent's alarms, through its status page's address.

examples:
  tuyere alarms
  tuyere alarms acknowledge pump-3
  tuyere alarms shelve 3f9c --for 8h
  tuyere alarms journal
  tuyere alarms readings 3f9c1a2b7d6e5f40 > last-night.csv
  tuyere alarms rebaseline pump-3
  tuyere alarms rebaseline pump-3 --signal pressure

`forget` takes a device that is out of service, or an alarm that misses devices or signals, by its name or
occurrence.
TUYERE_HTTP_TOKEN gives the token, if the page has one.
"""

import csv
import getpass
import json
import logging
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode

from tuyere.errors import TuyereError
from tuyere.secrets import Secret
from tuyere.text import cell_text, print_table
from tuyere.times import format_time
from tuyere.web.settings import DEFAULT, TOKEN_VARIABLE, split_address

log = logging.getLogger(__name__)

# Each action, and what it is done to.
ACTIONS = {
    "list": None,
    "journal": None,
    "readings": "occurrence",
    "acknowledge": "occurrence",
    "shelve": "occurrence",
    "unshelve": "occurrence",
    "rebaseline": "device",
    "forget": "device",  # or an alarm, which the agent tells apart
}
OCCURRENCE = re.compile(r"[0-9a-f]{16}(-\d+)?")
LEAST_DIGITS = 4
COLUMNS = ("occurrence", "raised", "state", "priority", "device", "name", "message")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=ACTIONS)
    add(
        "target",
        nargs="?",
        help="an alarm's occurrence or its first digits, a device, or `all` to acknowledge",
    )
    add("--for", dest="duration", default="1h", metavar="D", help="how long to shelve (default: 1h)")
    add(
        "--signal",
        dest="signals",
        action="append",
        metavar="NAME",
        help="give only this signal a new baseline, and go on watching the others; may be repeated",
    )
    add("--skip", type=int, default=0, metavar="N", help="of the journal's newest alarms")
    add("--http", default=DEFAULT, metavar="HOST:PORT", help=f"the agent's address (default: {DEFAULT})")
    add("--json", action="store_true", help="print JSON instead of a table")


def request(address: str, path: str, command: dict[str, Any] | None = None) -> Any:
    headers = {"Content-Type": "application/json"}
    if os.environ.get(TOKEN_VARIABLE):
        headers["Authorization"] = f"Bearer {Secret(env=TOKEN_VARIABLE).reveal_token()}"
    try:
        host, port = split_address(address.removeprefix("http://").rstrip("/"))
        with closing(HTTPConnection(host, port, timeout=20)) as connection:
            body = json.dumps(command) if command else None
            connection.request("POST" if command else "GET", path, body, headers)
            response = connection.getresponse()
            answer = json.load(response)
    except (OSError, HTTPException, ValueError) as error:
        raise TuyereError(f"no agent answers at {address} ({error}); give its address with --http") from None
    if response.status != 200:
        remedy = f"; set {TOKEN_VARIABLE}" if response.status == 401 else ""
        raise TuyereError(answer["message"] + remedy)
    return answer


def main(arguments: Namespace) -> None:
    action = arguments.action
    target = arguments.target
    address = arguments.http
    subject = ACTIONS[action]
    if bool(subject) != (target is not None):
        wanted = f"needs the {subject}" if subject else "takes nothing"
        raise TuyereError(f"{action} {wanted} after it")
    if arguments.signals and action != "rebaseline":
        raise TuyereError("--signal goes only with rebaseline")
    if subject is None:
        path = "/api/alarms" if action == "list" else f"/api/journal?skip={arguments.skip}"
        alarms = request(address, path)
        if arguments.json:
            print(json.dumps(alarms, indent=2))
        else:
            print_table(COLUMNS, [[alarm[column] for column in COLUMNS] for alarm in alarms])
        return
    for each in [target] if subject == "device" else _occurrences(address, action, target):
        if action == "readings":
            _print_readings(request(address, f"/api/occurrence?{urlencode({'id': each})}")["readings"])
        else:
            command = {"command": action, subject: each}
            if action == "shelve":
                command["duration"] = arguments.duration
            if arguments.signals:
                command["signals"] = arguments.signals
            with suppress(OSError, KeyError):
                command["by"] = getpass.getuser()
            log.info("%s", request(address, "/api/command", command)["message"])


def _occurrences(address: str, action: str, target: str) -> list[str]:
    """Those meant by an occurrence, its first digits, or the name of a device."""
    if target == "all" or OCCURRENCE.fullmatch(target):
        return [target]
    from tuyere.alarms.lifecycle import NEXT  # late, since its package brings NumPy

    listed = request(address, "/api/journal" if action == "readings" else "/api/alarms")
    own = [alarm for alarm in listed if alarm["device"] == target]
    if own and action == "readings":
        return [own[0]["occurrence"]]  # its newest
    if fitting := [alarm["occurrence"] for alarm in own if (alarm["state"], action) in NEXT]:
        return fitting
    begun = [alarm["occurrence"] for alarm in listed if alarm["occurrence"].startswith(target)]
    if len(begun) > 1 and len(target) >= LEAST_DIGITS:
        raise TuyereError(f"several alarms begin with {target!r}; give more of the occurrence")
    if own or not begun or len(target) < LEAST_DIGITS:
        raise TuyereError(f"there is no alarm of {target!r} for `{action}`; `tuyere alarms` lists them")
    return begun


def _print_readings(readings: dict[str, Any] | None) -> None:
    if not readings:
        raise TuyereError("the journal has no readings for that alarm")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["time", *map(cell_text, readings["names"])])
    writer.writerows(zip(map(format_time, readings["time"]), *readings["values"], strict=True))
