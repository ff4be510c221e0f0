"""Show every gateway on a broker: its state, versions, models, rate and active alarms.

examples:
  tuyere fleet --broker mqtt://plant
  tuyere fleet --broker mqtt://plant --json
  tuyere fleet --broker mqtt://plant --forget old-mill
"""

import json
import logging
from argparse import ArgumentParser, Namespace
from typing import Any

from msgspec import to_builtins

from tuyere.mqtt.settings import add_broker_flags
from tuyere.text import print_table
from tuyere_deploy.fleet import Fleet, Member, describe, running, short

log = logging.getLogger(__name__)

ACTIVE = ("active", "acknowledged")
GATEWAY_COLUMNS = ("gateway", "state", "version", "release", "messages/s", "alarms")
MODEL_COLUMNS = ("model", "runs", "status", "detail")


def configure(parser: ArgumentParser) -> None:
    add_broker_flags(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with each alarm, instead of a table")
    parser.add_argument(
        "--forget", metavar="NAME", help="take a retired gateway and its alarms off the broker"
    )


def main(arguments: Namespace) -> None:
    with Fleet(arguments, alarms=True, names=filter(None, [arguments.forget])) as fleet:
        if arguments.forget:
            fleet.forget(arguments.forget)
        members = [member for _, member in sorted(fleet.members.items())]
    if arguments.json:
        print(json.dumps([_record(member) for member in members], indent=2))
    elif members:
        print_table(
            GATEWAY_COLUMNS + MODEL_COLUMNS,
            [row for member in members for row in _rows(member, fleet.complete)],
        )
    else:
        log.info(fleet.why_empty.capitalize())


def _active(member: Member) -> list[dict[str, Any]]:
    return [alarm for alarm in member.alarms.values() if alarm.get("state") in ACTIVE]


def _counted(member: Member) -> int | None:
    """By the gateway itself, whose will does not say."""
    return sum(member.status.alarms.get(state, 0) for state in ACTIVE) if member.online else None


def _record(member: Member) -> dict[str, Any]:
    return {
        "name": member.name,
        **to_builtins(member.status),
        "active_alarms": _active(member),
        "updates": to_builtins(member.models),
        "pending": {model: to_builtins(order) for model in member.orders if (order := member.pending(model))},
        "refusals": [refusal.reason for refusal in member.refusals],
    }


def _rows(member: Member, alarms_heard: bool) -> list[list[object]]:
    """One for each model. Of a gateway that is offline, models and alarms are as last heard."""
    status = member.status
    names = [*member.models, *(model.name for model in status.models), *member.orders]
    models: list[list[object]] = []
    for name in dict.fromkeys(names):
        report = member.models.get(name)
        if order := member.pending(name):
            models.append([name, running(report), "pending", f"{order.action} {short(order.digest)}"])
        elif report:
            models.append([name, running(report), report.state, describe(report)])
        else:
            models.append([name, "", "", ""])
    alarms = len(_active(member)) if alarms_heard else _counted(member)
    gateway = member.name, status.state, status.version, status.release, status.rate, alarms
    first, *others = models or [[None] * len(MODEL_COLUMNS)]
    return [[*gateway, *first], *([*[None] * len(gateway), *model] for model in others)]
