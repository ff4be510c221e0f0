"""Checks an order, fetches its model and loads it, on a thread of its own so that readings go on."""

import logging
import os
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import kept_plan
from tuyere.agent.updates import orders
from tuyere.agent.updates.ledger import Ledger, digest_of_file
from tuyere.agent.updates.orders import Order, Refusal
from tuyere.agent.updates.proving import prove_apart
from tuyere.agent.updates.slot import Slot
from tuyere.delivery import Delivery
from tuyere.errors import TuyereError
from tuyere.files import sync_folder
from tuyere.registry import either

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

MAX_WAITING = 100  # orders
PART_SECONDS = 60  # while connected


class Courier:
    """An order's sequence is used up only at its end, so after a crash the retained order is begun again."""

    def __init__(self, gateway: Gateway, ledger: Ledger, slots: dict[str, Slot], keys: list[str]) -> None:
        assert gateway.link
        self.refusals: deque[Refusal] = deque(maxlen=5)
        self.crash: BaseException | None = None
        self._gateway, self._link, self._ledger, self._slots, self._keys = (
            gateway,
            gateway.link,
            ledger,
            slots,
            keys,
        )
        self._waiting: queue.Queue[tuple[bytes, bool]] = queue.Queue(MAX_WAITING)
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
        """The last order comes again at each connection. Passing it over needs no cryptography in memory."""
        order = orders.peek_at_order(message)
        return (
            order is not None
            and order.model in self._slots
            and order.sequence <= self._slots[order.model].sequence
        )

    def _serve(self) -> None:
        try:
            while True:
                message, retained = self._waiting.get()
                if not (retained and self._is_spent(message)):
                    self._handle(message)
        except BaseException as error:
            self.crash = error

    def _on_loop(self, work: Callable[[], Answer]) -> Answer:
        def guarded() -> Answer:
            try:
                return work()
            except OSError as error:
                raise TuyereError(f"the gateway cannot store it: {error.strerror}") from None

        return self._gateway.ask(guarded).result()

    def _handle(self, message: bytes) -> None:
        try:
            order = orders.open_order(message, self._keys)
            if order.gateway != self._gateway.name:
                raise TuyereError(f"it is addressed to {order.gateway!r}")
            if order.model not in self._slots:
                raise TuyereError(
                    f"there is no model {order.model!r}; choose {either(self._slots)} with --as"
                )
            slot = self._slots[order.model]
            self._on_loop(partial(slot.admit, order))
        except TuyereError as error:
            self._on_loop(partial(self._turn_away, Refusal(orders.digest_of(message), str(error))))
            return
        path = self._ledger.path_of(order.model, order.digest)
        try:
            self._on_loop(partial(slot.check, order))
            if order.action != "rollback" and digest_of_file(path) != order.digest:
                self._fetch(order, path)
            self._on_loop(partial(slot.begin_loading, order))
            prove_apart(path)
            plan = kept_plan(self._gateway.settings, self._ledger, order.model, order.digest)
            self._on_loop(partial(slot.carry_out, order, plan))
        except TuyereError as error:
            self._on_loop(partial(slot.refuse, order, str(error)))
        except (OSError, MemoryError) as error:
            self._on_loop(partial(slot.refuse, order, f"the gateway cannot store or load it: {error!r}"))
        self._ledger.tidy()

    def _turn_away(self, refusal: Refusal) -> None:
        self._gateway.drops["bad-order"] += 1
        if refusal not in self.refusals:
            log.warning("refused an update: %s", refusal.reason)
            self.refusals.append(refusal)

    def _fetch(self, order: Order, path: Path) -> None:
        if path.parent != self._ledger.folder:
            raise TuyereError(f"{path} has changed since the agent started; restart it")
        path.parent.mkdir(exist_ok=True)
        draft, count = path.with_name("incoming"), orders.count_parts(order.size)
        try:
            with draft.open("wb") as file:
                for number in range(count):
                    due = min(orders.PART_BYTES, order.size - file.tell())
                    part = self._part(orders.part_topic(order.digest, number))
                    if len(part) != due:
                        what = "cut short" if len(part) < due else "longer than its order says"
                        raise TuyereError(
                            f"it is {what}: part {number + 1} of {count} has {len(part)} of {due} bytes"
                        )
                    file.write(part)
                file.flush()
                os.fsync(file.fileno())
            if digest_of_file(draft) != order.digest:
                raise TuyereError("it is not the file that was signed, so it was altered on the way")
            draft.replace(path)
            sync_folder(path.parent)
        finally:
            draft.unlink(missing_ok=True)

    def _part(self, topic: str) -> bytes:
        """Empty if the broker does not have it."""
        arrived: queue.Queue[bytes] = queue.Queue(1)

        def hear(delivery: Delivery) -> None:
            with suppress(queue.Full):
                arrived.put_nowait(delivery.payloads[0])

        self._on_loop(partial(self._link.subscribe, topic, hear))
        part, waited = b"", 0
        while not part and waited < PART_SECONDS:
            with suppress(queue.Empty):
                part = arrived.get(timeout=1)
            waited = waited + 1 if self._link.online else 0
        self._on_loop(partial(self._link.unsubscribe, topic))
        return part
