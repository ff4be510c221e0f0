"""One of the settings' models: it carries out what lifecycle.py decides. All of this runs on the loop."""

import logging
from collections.abc import Callable

from msgspec.structs import replace

from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import Plan, kept_plan
from tuyere.agent.updates.comparison import Comparison, LiveSide, Side
from tuyere.agent.updates.ledger import Entry, Ledger
from tuyere.agent.updates.lifecycle import NEXT, Phase, Trigger, after, phase_of, trigger_of
from tuyere.agent.updates.orders import Difference, ModelReport, Order
from tuyere.errors import TuyereError

log = logging.getLogger(__name__)

MAX_STARTS = 3  # one crash may be a power cut
MAX_LOADS = 3


class Slot:
    """Orders from before `flashed` are void. `rewire` is called when the comparison or the runner changes."""

    def __init__(
        self, gateway: Gateway, ledger: Ledger, name: str, flashed: int, rewire: Callable[[], None]
    ) -> None:
        self.name = name
        self.comparison: Comparison | None = None
        self.receiving: Order | None = None
        self._gateway = gateway
        self._ledger = ledger
        self._flashed = flashed
        self._rewire = rewire
        self._last_difference: Difference | None = None

    @property
    def entry(self) -> Entry:
        return self._ledger.entries[self.name]

    @property
    def plan(self) -> Plan:
        return self._gateway.models[self.name].plan

    @property
    def sequence(self) -> int:
        return max(self.entry.sequence, self._flashed)

    def resume(self) -> None:
        """Take up what was going on when the agent last stopped."""
        entry = self.entry
        running = self.plan.digest or entry.history[0]
        if running != entry.history[-1]:
            self._keep(after(entry, Trigger.LOSE, running, reason="its file no longer loads"))
        elif phase_of(entry) != Phase.STEADY:
            digest = entry.shadow or entry.history[-2]
            try:
                other = kept_plan(self._gateway.settings, self._ledger, self.name, digest)
            except TuyereError as error:
                self._keep(after(entry, Trigger.ABANDON, reason=f"the comparison ended: {error}"))
                return
            self._compare(Side(other, self._gateway.new_monitor(other)))
            if entry.starts >= MAX_STARTS:
                self._withdraw(f"the agent stopped unexpectedly {entry.starts} times with it")
            else:
                self._keep(replace(entry, starts=entry.starts + 1))

    def admit(self, order: Order) -> None:
        if order.sequence <= self.entry.sequence:
            raise TuyereError("it is a replay: its sequence is not above the last order's")
        if order.sequence <= self._flashed:
            raise TuyereError("it was signed before the gateway was flashed; push again")
        self.receiving = order

    def check(self, order: Order) -> None:
        limit = self._gateway.settings.updates.max_mb
        if order.size > limit * 1e6:
            raise TuyereError(f"it has {order.size / 1e6:,.1f} MB, and updates.max_mb is {limit:g}")
        if order.action == "rollback" and order.digest not in self.entry.history:
            raise TuyereError("the model to go back to is no longer kept; push its file")
        if order.action == "shadow" and not self.plan.sources:
            raise TuyereError("a recommender takes no readings to be compared on; push it without --shadow")
        if order.action == "shadow" and (phase_of(self.entry), Trigger.SHADOW) not in NEXT:
            raise TuyereError("the last model is still on probation; wait, or roll it back")

    def begin_loading(self, order: Order) -> None:
        sequence, loads = self.entry.begun
        loads = loads if sequence == order.sequence else 0
        if loads >= MAX_LOADS:
            raise TuyereError(f"the agent stopped {loads} times while loading it; it may be too large")
        self._keep(replace(self.entry, begun=(order.sequence, loads + 1)))

    def refuse(self, order: Order, reason: str) -> None:
        self.receiving = None
        log.warning("%s: refused an update: %s", self.name, reason)
        self._keep(replace(self.entry, sequence=order.sequence, state="refused", reason=reason))

    def carry_out(self, order: Order, plan: Plan) -> None:
        task = self.plan.model.task
        if plan.model.task != task:
            raise TuyereError(f"its task is {plan.model.task}, not {task}; flash to change that")
        probation = self._gateway.settings.updates.probation if order.probation is None else order.probation
        probation = float(probation) if plan.sources else 0.0  # without readings, it would never end
        files = {digest: file for digest, file in self.entry.files.items() if digest in self.entry.history}
        if order.file:
            files[order.digest] = order.file
        trigger = trigger_of(order, self.entry, probation)
        entry = after(self.entry, trigger, order.digest, probation)
        entry = replace(entry, files=files, sequence=order.sequence)
        # A model that replaces one on probation is compared with the proven one, which is muted already.
        proven = self.comparison.old if self.comparison and self.entry.probation else None
        if trigger in (Trigger.ROLL_BACK, Trigger.CONFIRM):
            self._keep(entry)
        else:
            self._ledger.save({self.name: entry})  # a push that cannot be kept is refused
        if trigger == Trigger.SHADOW:
            self._compare(Side(plan, self._gateway.new_monitor(plan)))
        elif trigger == Trigger.TRY:
            proven = proven or Side(self.plan, self._gateway.models[self.name].monitor)
            self._swap(plan)
            self._compare(proven)
        elif trigger != Trigger.CONFIRM:
            self._swap(plan)
        self.receiving = self._last_difference = None
        self._rewire()
        log.info("%s: model %s, %s", self.name, order.digest[:12], entry.state)

    def tick(self, elapsed: float) -> None:
        comparison = self.comparison
        if not comparison:
            return
        comparison.tick(elapsed, self._gateway.outages.out)
        probation = self.entry.probation
        ending = 0 < probation <= comparison.seconds and comparison.new.usable > 0
        fault = comparison.fault(ending) if probation else comparison.new.failure
        if fault:
            self._withdraw(fault)
        elif ending:
            log.info("%s: model %s has passed its probation", self.name, self.entry.history[-1][:12])
            self._last_difference = comparison.difference()
            self._end_comparison()
            self._keep(after(self.entry, Trigger.PASS))
            self._rewire()

    def stop(self) -> None:
        if self.comparison:
            self._keep(replace(self.entry, starts=max(0, self.entry.starts - 1)))

    def report(self) -> ModelReport:
        entry = self.entry
        order = self.receiving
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
            difference=self.comparison.difference() if self.comparison else self._last_difference,
        )

    def _compare(self, muted: Side) -> None:
        runner = self._gateway.models[self.name]
        if runner.learning:
            runner.learning.share_with(muted.plan, muted.monitor)
        live = LiveSide(runner)
        self.comparison = Comparison(live, muted) if self.entry.shadow else Comparison(muted, live)

    def _end_comparison(self) -> None:
        self.comparison = None
        if learning := self._gateway.models[self.name].learning:
            learning.stop_sharing()

    def _withdraw(self, fault: str) -> None:
        assert self.comparison
        log.warning("%s: the pushed model is withdrawn, because %s", self.name, fault)
        self._last_difference = self.comparison.difference()
        self._keep(after(self.entry, Trigger.FAIL, reason=fault))
        self._swap(self.comparison.old.plan)
        self._rewire()

    def _swap(self, plan: Plan) -> None:
        """Ends any comparison. A model that ran muted in it goes on with all that it has learnt."""
        sides = (self.comparison.old, self.comparison.new) if self.comparison else ()
        self._end_comparison()
        if plan.fingerprint == self.plan.fingerprint:
            return
        self._gateway.install(plan)
        runner = self._gateway.models[self.name]
        for side in sides:
            if side.plan.fingerprint == plan.fingerprint and not side.failure:
                runner.monitor.learn_from(side.monitor)
                if runner.learning:
                    runner.learning.adopt()

    def _keep(self, entry: Entry) -> None:
        """For what must happen even on a full disk, such as a rollback."""
        try:
            self._ledger.save({self.name: entry})
        except OSError as error:
            log.warning("cannot keep the state of updates: %s", error)
            self._ledger.entries[self.name] = entry
