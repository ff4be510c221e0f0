"""A rollout: signed orders to the chosen gateways, and what becomes of each."""

import logging
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from tuyere.agent.updates import orders
from tuyere.agent.updates.orders import ModelReport, Order
from tuyere.errors import TuyereError
from tuyere.mqtt.settings import add_broker_flags
from tuyere.registry import either
from tuyere.text import print_table, printable
from tuyere.times import parse_duration
from tuyere_deploy.fleet import Fleet, Member, describe, is_pattern, running
from tuyere_deploy.keys import Signer, add_key_flag

log = logging.getLogger(__name__)

GOOD = ("running", "probation", "shadow")
OPEN = ("sent", "receiving")


def add_order_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_broker_flags(parser)
    add(
        "--to",
        action="append",
        metavar="NAME",
        help="a gateway, or a pattern like 'mill-*'; may be repeated",
    )
    add("--all", action="store_true", help="every gateway on the broker")
    add(
        "--as",
        dest="name",
        metavar="NAME",
        help="the model's name in the gateways' settings, if they have several",
    )
    add(
        "--timeout",
        type=parse_duration,
        default="5min",
        metavar="D",
        help="how long to wait for gateways that are online (default: 5min)",
    )
    add_key_flag(parser)


def chosen(fleet: Fleet, arguments: Namespace) -> list[Member]:
    known = {
        name: member
        for name, member in sorted(fleet.members.items())
        if member.status.state != "unknown" or member.report
    }
    choices = f"choose from {either(list(known)[:30])}" if known else fleet.why_empty
    if not known and not arguments.to:
        raise TuyereError(choices)
    if arguments.all or (not arguments.to and len(known) == 1):
        # One that is gone, and never took pushes, was somebody's trial.
        return [member for member in known.values() if member.online or member.report] or list(known.values())
    if not arguments.to:
        raise TuyereError(f"give --to NAME or --all; {choices}")
    found: dict[str, Member] = {}
    for pattern in arguments.to:
        names = [pattern] if pattern in known else [name for name in known if fnmatchcase(name, pattern)]
        if not names and (not arguments.name or is_pattern(pattern)):
            raise TuyereError(
                f'there is no gateway "{pattern}"; {choices}. For one yet to come, also give --as'
            )
        found |= {name: fleet.members.setdefault(name, Member(name)) for name in names or [pattern]}
    return list(found.values())


@dataclass
class Update:
    """One gateway's part in a push or a rollback."""

    member: Member
    model: str = ""
    problem: str = ""  # why it gets no order
    order: Order | None = None
    message: bytes = b""
    note: str = ""
    if_offline: str = "it will catch up when it connects"

    @property
    def report(self) -> ModelReport | None:
        return self.member.models.get(self.model)

    def sign(self, signer: Signer, **fields: Any) -> None:
        last = [each.sequence for each in (self.report, self.member.orders.get(self.model)) if each]
        sequence = max(time.time_ns() // 10**6, max(last, default=0) + 1)
        self.order = Order(gateway=self.member.name, model=self.model, sequence=sequence, **fields)
        self.message = signer.sign(self.order)

    def outcome(self) -> tuple[str, str]:
        """Its state, and what more there is to say."""
        if not self.order:
            return "not sent", self.problem
        report = self.report
        digest = orders.digest_of(self.message)
        if report and report.sequence == self.order.sequence:
            return report.state, describe(report) or self.note
        for refusal in self.member.refusals:
            if refusal.message == digest:
                return "refused", refusal.reason
        if report and report.sequence > self.order.sequence:
            return "replaced", "a later order or flash took its place"
        if self.member.online:
            return "sent", "no answer yet"
        return "offline", self.if_offline

    @property
    def state(self) -> str:
        return self.outcome()[0]


def update_for(member: Member, signer: Signer, name: str | None, fitting: Sequence[str], lack: str) -> Update:
    """`fitting` are those of its models that could be meant when no `name` is given."""
    keys = member.report.keys if member.report else None
    if member.status.accepts_pushes is False or keys == [] or (not member.report and not name):
        return Update(member, problem="it takes no pushes; flash it, or set updates.trusted_keys")
    if keys and signer.public not in keys:  # our order would wipe out a colleague's that is waiting
        return Update(member, problem=orders.NOT_TRUSTED)
    if name and member.report and name not in member.models:
        return Update(member, problem=f'it has no model "{name}"; choose {either(member.models)}')
    if not name and len(fitting) != 1:
        return Update(member, problem=f"choose {either(fitting)} with --as" if fitting else lack)
    return Update(member, name or fitting[0])


def send(fleet: Fleet, updates: Sequence[Update], seconds: float) -> None:
    """Waits until each gateway that is online has carried its order out, or refused it."""
    signed = [update for update in updates if update.order]
    replaced = [each.member.orders[each.model] for each in signed if each.model in each.member.orders]
    fleet.retain((orders.order_topic(each.member.name, each.model), each.message) for each in signed)
    for update in signed:
        assert update.order
        update.member.orders[update.model] = update.order
        if not fleet.complete:
            update.if_offline = "it gets this only if the broker still keeps its session; else send it again"
    follow(fleet, signed, OPEN, seconds)
    fleet.release(replaced)


def follow(fleet: Fleet, updates: Sequence[Update], states: Sequence[str], seconds: float) -> None:
    """For as long as any is in one of these states."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        if fleet.wait(lambda: not any(update.state in states for update in updates), min(left, 15)):
            return
        if waiting := [update for update in updates if update.state in states]:
            first = ": ".join(filter(None, (waiting[0].member.name, *waiting[0].outcome())))
            log.info("Waiting for %d of %d (%s)", len(waiting), len(updates), printable(first))


def conclude(updates: Sequence[Update]) -> None:
    rows = [(each.member.name, each.model, running(each.report), *each.outcome()) for each in updates]
    print_table(("gateway", "model", "runs", "status", "detail"), rows)
    if failed := [update for update in updates if update.state not in (*GOOD, "offline")]:
        state, detail = failed[0].outcome()
        more = f" ({len(failed) - 1} more did not take it)" if len(failed) > 1 else ""
        raise TuyereError(printable(f"{failed[0].member.name}: {state}: {detail}{more}"))
