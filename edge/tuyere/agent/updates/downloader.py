"""Checks an order, fetches its model and loads it, on a thread of its own so that readings go on."""

import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import kept_plan
from tuyere.agent.updates import orders
from tuyere.agent.updates.isolation import load_in_child
from tuyere.agent.updates.ledger import Ledger, digest_of_file
from tuyere.agent.updates.orders import Order, Refusal
from tuyere.agent.updates.slot import Slot
from tuyere.delivery import Delivery
from tuyere.errors import TuyereError
from tuyere.files import write_atomic
from tuyere.registry import either

log = logging.getLogger(__name__)

MAX_WAITING = 100  # orders
PART_SECONDS = 60  # while connected


class Downloader:
    """An order's sequence is used up only at its end, so after a crash the retained order is begun again."""

    def __init__(
        self,
        gateway: Gateway,
        ledger: Ledger,
        slots: dict[str, Slot],
        keys: list[str],
        report: Callable[[], None],
    ) -> None:
        assert gateway.link
        self.refusals: deque[Refusal] = deque(maxlen=5)
        self.crash: BaseException | None = None
        self._gateway = gateway
        self._link = gateway.link
        self._ledger = ledger
        self._slots = slots
        self._keys = keys
        self._report = report
        self._waiting: queue.Queue[tuple[bytes, bool]] = queue.Queue(MAX_WAITING)
        self._valid: dict[str, tuple[Order, bytes, bool]] = {}  # by model
        self._thread: threading.Thread | None = None

    def hear(self, delivery: Delivery) -> None:
        for message in filter(None, delivery.payloads):
            message = message[: orders.MAX_ORDER_BYTES + 1]
            if delivery.retained and self._is_spent(message):
                continue
            try:
                self._waiting.put_nowait((message, delivery.retained))
            except queue.Full:
                self._gateway.drops["too-many-orders"] += 1
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="updates", daemon=True)
                self._thread.start()

    def _is_spent(self, message: bytes) -> bool:
        """The last order comes again at each connection, and need not be checked again."""
        order = orders.peek_at_order(message)
        if order is None or order.model not in self._slots:
            return False
        return order.sequence <= self._slots[order.model].sequence

    def _serve(self) -> None:
        try:
            while True:
                if not self._valid:
                    self._check(*self._waiting.get())
                self._check_waiting()
                if self._valid:
                    self._handle(*self._valid.pop(next(iter(self._valid))))
        except BaseException as error:
            self.crash = error

    def _on_loop(self, work: Callable[..., None], *arguments: Any) -> None:
        def guarded() -> None:
            try:
                work(*arguments)
            except OSError as error:
                raise TuyereError(f"the gateway cannot store it: {error.strerror}") from None

        self._gateway.ask(guarded).result()

    def _check_waiting(self) -> None:
        for _ in range(self._waiting.qsize()):
            self._check(*self._waiting.get())

    def _check(self, message: bytes, retained: bool) -> None:
        """Of a model's valid orders only the last counts: the broker no longer has the others' files."""
        try:
            order = orders.open_order(message, self._keys)
            if order.gateway != self._gateway.name:
                raise TuyereError(f"it is addressed to {order.gateway!r}")
            if order.model not in self._slots:
                raise TuyereError(
                    f"there is no model {order.model!r}; choose {either(self._slots)} with --as"
                )
        except TuyereError as error:
            self._on_loop(self._turn_away, message, error)
            return
        if order.model not in self._valid or self._valid[order.model][0].sequence < order.sequence:
            self._valid[order.model] = order, message, retained

    def _handle(self, order: Order, message: bytes, retained: bool) -> None:
        slot = self._slots[order.model]
        try:
            self._on_loop(slot.admit, order)
        except TuyereError as error:
            if not retained:
                self._on_loop(self._turn_away, message, error)
            return
        path = self._ledger.path_of(order.model, order.digest)
        try:
            self._on_loop(slot.check, order)
            if order.action != "rollback" and digest_of_file(path) != order.digest:
                self._fetch(order, path)
            self._on_loop(slot.begin_loading, order)
            load_in_child(path)
            plan = kept_plan(self._gateway.settings, self._ledger, order.model, order.digest)
            self._on_loop(slot.carry_out, order, plan)
        except TuyereError as error:
            self._on_loop(slot.refuse, order, str(error))
        except (OSError, MemoryError) as error:
            self._on_loop(slot.refuse, order, f"the gateway cannot store or load it: {error!r}")
        self._ledger.tidy()
        self._on_loop(self._report)

    def _turn_away(self, message: bytes, error: TuyereError) -> None:
        refusal = Refusal(orders.digest_of(message), str(error))
        self._gateway.drops["bad-order"] += 1
        if refusal not in self.refusals:
            log.warning("refused an update: %s", refusal.reason)
            self.refusals.append(refusal)

    def _fetch(self, order: Order, path: Path) -> None:
        if path.parent != self._ledger.folder:
            raise TuyereError(f"{path} has changed since the agent started; restart it")
        parts = []
        count = orders.count_parts(order.size)
        for number in range(count):
            part = self._part(order, number)
            due = min(orders.PART_BYTES, order.size - number * orders.PART_BYTES)
            which = f"part {number + 1} of {count}"
            if not part:
                raise TuyereError(f"the broker does not give {which}; push it again")
            if len(part) != due:
                what = "cut short" if len(part) < due else "longer than its order says"
                raise TuyereError(f"it is {what}: {which} has {len(part)} of {due} bytes")
            parts.append(part)
        content = b"".join(parts)
        if orders.digest_of(content) != order.digest:
            raise TuyereError("it is not the file that was signed, so it was altered on the way")
        path.parent.mkdir(exist_ok=True)
        write_atomic(path, content)

    def _part(self, order: Order, number: int) -> bytes:
        """Empty if the broker does not have it."""
        topic = orders.part_topic(order.digest, number)
        arrived: queue.Queue[bytes] = queue.Queue(1)

        def hear(delivery: Delivery) -> None:
            with suppress(queue.Full):
                arrived.put_nowait(delivery.payloads[0])

        self._on_loop(self._link.subscribe, topic, hear)
        part = b""
        waited = 0
        while not part and waited < PART_SECONDS and not self._is_overtaken(order):
            with suppress(queue.Empty):
                part = arrived.get(timeout=1)
            waited = waited + 1 if self._link.online else 0
        self._on_loop(self._link.unsubscribe, topic)
        if not part and self._is_overtaken(order):
            raise TuyereError("a later order took its place")
        return part

    def _is_overtaken(self, order: Order) -> bool:
        self._check_waiting()
        return order.model in self._valid and self._valid[order.model][0].sequence > order.sequence
