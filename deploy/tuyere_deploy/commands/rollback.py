"""Return gateways to the model that they ran before, or end a shadow, or withdraw a push not yet taken.

examples:
  tuyere rollback --broker mqtt://plant --to boiler-house
  tuyere rollback --broker mqtt://plant --all --as pump

For the agent itself, see `tuyere flash --back`.
"""

from argparse import ArgumentParser, Namespace

from tuyere.agent.updates.orders import ModelReport
from tuyere_deploy import rollout
from tuyere_deploy.fleet import Fleet, Member
from tuyere_deploy.keys import Signer

NOTHING = "it has no earlier model"
UNDONE = "its last push had not taken; roll back again to go further"


def configure(parser: ArgumentParser) -> None:
    rollout.add_order_flags(parser)


def main(arguments: Namespace) -> None:
    fleet = Fleet(arguments, names=arguments.to or ())
    signer = Signer(arguments.signing_key)
    updates = []
    with fleet:
        for member in rollout.chosen(fleet, arguments):
            fitting = [name for name in member.models if _earlier(member, name)]
            update = rollout.update_for(member, signer, arguments.name, fitting, NOTHING)
            digest = None if update.problem else _earlier(member, update.model)
            if digest:
                update.sign(signer, action="rollback", digest=digest)
                update.note = UNDONE if _is_undone(member.models[update.model]) else ""
            update.problem = update.problem or NOTHING
            updates.append(update)
        rollout.send(fleet, updates, arguments.timeout)
    rollout.conclude(updates)


def _earlier(member: Member, model: str) -> str | None:
    """The order names this model outright, so that one given twice to an absent gateway goes back once."""
    report = member.models.get(model)
    if not report:
        return None
    pending = member.pending(model) or (member.orders.get(model) if report.state == "receiving" else None)
    if pending and pending.action == "rollback":
        return pending.digest
    stays = pending or report.shadow or _is_undone(report)
    return report.running if stays else report.previous


def _is_undone(report: ModelReport) -> bool:
    """It refused the last push, or went back by itself. One step more would leave it behind the others."""
    watching = report.probation or report.shadow
    return report.state in ("refused", "rolled-back") and bool(report.previous) and not watching
