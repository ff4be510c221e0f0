"""One of the settings' models, and what orders and probation do to it. All of this runs on the loop."""

import logging
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import Plan, kept_plan
from tuyere.agent.updates.comparison import Heard, Silent, Trial
from tuyere.agent.updates.ledger import Entry, Ledger, with_push
from tuyere.agent.updates.orders import Difference, ModelReport, Order
from tuyere.engine.monitor import Monitor
from tuyere.errors import TuyereError

log = logging.getLogger(__name__)

MAX_STARTS = 3  # one crash may be a power cut
MAX_LOADS = 3
SETTLED: dict[str, Any] = {"shadow": None, "probation": 0.0, "starts": 0}


class Slot:
    """`rewire` is called whenever the trial or the runner has changed."""

    def __init__(
        self, gateway: Gateway, ledger: Ledger, name: str, floor: int, rewire: Callable[[], None]
    ) -> None:
        self.name = name
        self.trial: Trial | None = None
        self.receiving: Order | None = None
        self._gateway, self._ledger, self._floor, self._rewire = gateway, ledger, floor, rewire
        self._last_difference: Difference | None = None

    @property
    def entry(self) -> Entry:
        return self._ledger.entries[self.name]

    @property
    def plan(self) -> Plan:
        return self._gateway.runners[self.name].plan

    @property
    def sequence(self) -> int:
        return max(self.entry.sequence, self._floor)

    def resume(self) -> None:
        """Take up what was going on when the agent last stopped."""
        entry, history = self.entry, self.entry.history
        running = self.plan.digest or history[0]
        if running != history[-1]:
            reason = "its file no longer loads"
            self._note(**SETTLED, history=_up_to(history, running), state="rolled-back", reason=reason)
        elif entry.shadow or entry.probation:
            try:
                other = kept_plan(
                    self._gateway.settings, self._ledger, self.name, entry.shadow or history[-2]
                )
            except TuyereError as error:
                self._note(**SETTLED, state="running", reason=f"the comparison ended: {error}")
                return
            silent = Silent(other, self._monitor(other))
            self.trial = Trial(self._heard(), silent) if entry.shadow else Trial(silent, self._heard())
            if entry.starts >= MAX_STARTS:
                self._end_trial(f"the agent stopped unexpectedly {entry.starts} times with it")
            else:
                self._note(starts=entry.starts + 1)

    def admit(self, order: Order) -> None:
        if order.sequence <= self.entry.sequence:
            raise TuyereError("it is a replay: its sequence is not above the last order's")
        if order.sequence <= self._floor:
            raise TuyereError("it was signed before the gateway was flashed; push again")
        self.receiving = order

    def check(self, order: Order) -> None:
        entry, limit = self.entry, self._gateway.settings.updates.max_mb
        if order.size > limit * 1e6:
            raise TuyereError(f"it has {order.size / 1e6:,.1f} MB, and updates.max_mb is {limit:g}")
        if order.action == "rollback" and order.digest not in entry.history:
            raise TuyereError("the model to go back to is no longer kept; push its file")
        if order.action == "shadow" and not self.plan.fed:
            raise TuyereError("a recommender takes no readings to be compared on; push it without --shadow")
        if order.action == "shadow" and entry.probation:
            raise TuyereError("the last model is still on probation; wait, or roll it back")

    def begin_loading(self, order: Order) -> None:
        entry = self.entry
        loads = entry.begun[1] if entry.begun[0] == order.sequence else 0
        if loads >= MAX_LOADS:
            raise TuyereError(f"the agent stopped {loads} times while loading it; it may be too large")
        self._note(begun=(order.sequence, loads + 1))

    def refuse(self, order: Order, reason: str) -> None:
        self.receiving = None
        log.warning("%s: refused an update: %s", self.name, reason)
        self._note(sequence=order.sequence, state="refused", reason=reason)

    def carry_out(self, order: Order, plan: Plan) -> None:
        entry, trial = self.entry, self.trial
        if plan.model.task != self.plan.model.task:
            raise TuyereError(
                f"its task is {plan.model.task}, not {self.plan.model.task}; flash to change that"
            )
        files = {digest: file for digest, file in entry.files.items() if digest in entry.history}
        files |= {order.digest: order.file} if order.file else {}
        entry = replace(entry, **SETTLED, files=files, sequence=order.sequence, state="running", reason="")
        probation = self._gateway.settings.updates.probation if order.probation is None else order.probation
        # A model that is still on probation is no model to fall back on.
        proven = self.entry.history[:-1] if self.entry.probation else self.entry.history
        if order.action == "shadow":
            self._save(replace(entry, shadow=order.digest, starts=1, state="shadow"))
            self.trial = Trial(self._heard(), Silent(plan, self._monitor(plan)))
        elif order.action == "rollback" and self.entry.probation and order.digest == entry.history[-1]:
            self._note(sequence=order.sequence, state="probation", reason="")  # it withdrew a later push
        elif order.action == "rollback" or order.digest == proven[-1]:
            self._keep(replace(entry, history=_up_to(entry.history, order.digest)))
            self._swap(plan)
        elif not probation or not plan.fed:  # without readings, a probation would never end
            self._save(replace(entry, history=with_push(proven, order.digest)))
            self._swap(plan)
        else:
            old = trial.old if trial else None
            if not isinstance(old, Silent):
                old = Silent(self.plan, self._gateway.runners[self.name].monitor, self._gateway.book)
            history = with_push(proven, order.digest)
            self._save(
                replace(entry, history=history, probation=float(probation), starts=1, state="probation")
            )
            self._swap(plan)
            self.trial = Trial(old, self._heard())
        self.receiving = self._last_difference = None
        self._rewire()
        log.info("%s: model %s, %s", self.name, order.digest[:12], self.entry.state)

    def tick(self, elapsed: float) -> None:
        if trial := self.trial:
            trial.tick(elapsed, self._gateway.outages.out)
            ending = trial.seconds >= self.entry.probation and trial.new.usable > 0
            if fault := trial.fault(ending) if self.entry.probation else trial.new.failure:
                self._end_trial(fault)
            elif self.entry.probation and ending:
                log.info("%s: model %s has passed its probation", self.name, self.entry.history[-1][:12])
                self._last_difference, self.trial = trial.difference(), None
                self._note(
                    **SETTLED, state="running" if self.entry.state == "probation" else self.entry.state
                )
                self._rewire()

    def stop(self) -> None:
        if self.trial:
            self._note(starts=max(0, self.entry.starts - 1))

    def report(self) -> ModelReport:
        entry, order = self.entry, self.receiving
        files = {entry.history[0]: self._gateway.settings.models[self.name].file.name} | entry.files
        return ModelReport(
            task=self.plan.model.task,
            state="receiving" if order else entry.state,
            reason="" if order else entry.reason,
            sequence=order.sequence if order else self.sequence,
            running=entry.history[-1],
            previous=entry.history[-2] if len(entry.history) > 1 else None,
            shadow=entry.shadow,
            probation=entry.probation,
            file=files.get(entry.history[-1], ""),
            difference=self.trial.difference() if self.trial else self._last_difference,
        )

    def _end_trial(self, fault: str) -> None:
        assert self.trial
        log.warning("%s: the pushed model is withdrawn, because %s", self.name, fault)
        self._last_difference, history = self.trial.difference(), self.entry.history
        self._note(
            **SETTLED,
            history=history if self.entry.shadow else history[:-1],
            state="rolled-back",
            reason=fault,
        )
        self._swap(self.trial.old.plan)
        self._rewire()

    def _swap(self, plan: Plan) -> None:
        """Ends any trial. A model that ran silently in it goes on with all that it has learnt."""
        trial, self.trial = self.trial, None
        if plan.fingerprint == self.plan.fingerprint:
            return
        self._gateway.install(plan)
        runner = self._gateway.runners[self.name]
        for side in trial.sides if trial else ():
            if (
                side.plan.fingerprint == plan.fingerprint
                and not side.failure
                and not plan.model.timing.events
            ):
                for name, known in side.monitor.index.items():
                    device = runner.monitor.admit(name, int(side.monitor.source[known]))
                    if device is not None and side.monitor.history.written[known]:
                        runner.monitor.pipeline.restore(device, side.monitor.pipeline.checkpoint(known))

    def _heard(self) -> Heard:
        return Heard(self._gateway.runners[self.name], self._gateway.book)

    def _monitor(self, plan: Plan) -> Monitor:
        around = self._gateway.surroundings
        return Monitor(plan.model, plan.live_names, around.devices, plan.devices, around.zone)

    def _save(self, entry: Entry) -> None:
        self._ledger.save({self.name: entry})

    def _note(self, **changes: Any) -> None:
        self._keep(replace(self.entry, **changes))

    def _keep(self, entry: Entry) -> None:
        """For what must happen even on a full disk, such as a rollback."""
        try:
            self._save(entry)
        except OSError as error:
            log.warning("cannot keep the state of updates: %s", error)
            self._ledger.entries[self.name] = entry


def _up_to(history: tuple[str, ...], digest: str) -> tuple[str, ...]:
    return history[: len(history) - history[::-1].index(digest)]
