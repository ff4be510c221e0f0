"""Send a signed model to running gateways. They swap to it with no restart, and go back if it misbehaves.

examples:
  tuyere push pump.tuyere --broker mqtt://plant --to boiler-house
  tuyere push pump.tuyere --broker mqtt://plant --all --canary boiler-house
  tuyere push pump.tuyere --broker mqtt://plant --to 'mill-*' --shadow --watch 1h

A gateway that is offline takes the model when it next connects.
"""

import logging
import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tuyere.agent.updates import orders
from tuyere.engine import load_model
from tuyere.errors import TuyereError
from tuyere.text import printable
from tuyere.times import parse_duration
from tuyere_deploy import rollout
from tuyere_deploy.fleet import Fleet, Member
from tuyere_deploy.keys import Signer
from tuyere_deploy.rollout import Update

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", type=Path)
    rollout.add_order_flags(parser)
    way = parser.add_mutually_exclusive_group().add_argument
    way(
        "--shadow", action="store_true", help="run it silently beside the old model, and compare their alarms"
    )
    way(
        "--canary",
        nargs="?",
        const="",
        metavar="NAME",
        help="the rest get it once this gateway's probation is over",
    )
    add(
        "--probation",
        type=parse_duration,
        metavar="D",
        help="how long gateways watch it; 0 for not at all (default: theirs, 10min)",
    )
    add(
        "--watch",
        type=parse_duration,
        default=0,
        metavar="D",
        help="go on this long, or until every probation is over",
    )
    add("--show-key", action="store_true", help="print the public key, for updates.trusted_keys, and stop")


def main(arguments: Namespace) -> None:
    if arguments.show_key:
        print(Signer(arguments.signing_key).public)
        return
    if not arguments.model:
        raise TuyereError("give the model to push")
    fleet = Fleet(arguments, names=arguments.to or ())
    task = load_model(arguments.model).task
    content = arguments.model.read_bytes()
    signer = Signer(arguments.signing_key)
    digest = orders.digest_of(content)
    file = printable(arguments.model.name)
    action = "shadow" if arguments.shadow else "install"
    order = {"action": action, "digest": digest, "size": len(content), "file": file}

    def send(updates: list[Update]) -> None:
        for update in updates:
            update.sign(signer, **order, probation=arguments.probation)
        rollout.send(fleet, updates, arguments.timeout)

    with fleet:
        updates = [_update(member, signer, arguments, task) for member in rollout.chosen(fleet, arguments)]
        waiting = [update for update in updates if not update.problem]
        canary = _canary(waiting, arguments.canary) if arguments.canary is not None and waiting else None
        if waiting:
            step = orders.PART_BYTES
            whom = f"{len(waiting)} gateways" if len(waiting) > 1 else printable(waiting[0].member.name)
            log.info("Sending %s (%s, %.0f kB) to %s", file, digest[:12], len(content) / 1e3, whom)
            starts = enumerate(range(0, len(content), step))
            fleet.retain((orders.part_topic(digest, n), content[at : at + step]) for n, at in starts)
        if canary:
            log.info("Trying it on %s first", printable(canary.member.name))
            send([canary])
            _await_probation(fleet, canary, arguments.timeout)
            waiting = [update for update in waiting if update is not canary]
        if canary and canary.state != "running":
            for update in waiting:
                update.problem = "the canary did not pass"
            updates.sort(key=lambda update: update is not canary)
            rollout.conclude(updates)
            raise TuyereError(
                "the canary has not passed its probation; it may be offline, or get no readings"
            )
        send(waiting)
        rollout.follow(fleet, waiting, ("probation", "shadow"), arguments.watch)
    rollout.conclude(updates)


def _update(member: Member, signer: Signer, arguments: Namespace, task: str) -> Update:
    fitting = [name for name, report in member.models.items() if report.task == task]
    named = [name for name in fitting if name == arguments.model.stem]
    lack = f"it runs no {task} model; flash it to add one"
    return rollout.update_for(member, signer, arguments.name, named or fitting, lack)


def _canary(updates: list[Update], name: str) -> Update:
    """By default the busiest, which has most to show."""
    online = [update for update in updates if update.member.online and name in ("", update.member.name)]
    if not online:
        raise TuyereError("the canary must be online, and one of the gateways that this push is for")
    return max(online, key=lambda update: update.member.status.rate or 0)


def _await_probation(fleet: Fleet, canary: Update, patience: float) -> None:
    """For as long as its probation's clock moves, which it does only once readings have come."""

    def clock() -> float:
        return canary.report.difference.seconds if canary.report and canary.report.difference else 0

    seen = -math.inf
    while canary.state == "probation" and clock() != seen:
        seen = clock()
        rollout.follow(fleet, [canary], ["probation"], patience)
