"""Frees the places of devices that came and went, so that stray names cannot keep real ones out."""

from tuyere.agent.gateway import Service

EVERY = 60.0  # seconds


class Eviction(Service):
    _waited = 0.0

    def tick(self, elapsed: float) -> None:
        self._waited += elapsed
        gateway = self.gateway
        devices = gateway.devices
        if self._waited < EVERY or 2 * len(devices.known) < devices.limit:
            return
        self._waited = 0.0
        full = len(devices.known) >= devices.limit
        wanted = {key.device for key in gateway.book.standing}
        wanted |= gateway.roll_call.promised
        wanted.update(*(runner.needed(full) for runner in gateway.runners.values()))
        gone = devices.known.keys() - wanted
        if not full:  # then no place is taken from a device that no model has
            gone &= set().union(*(runner.monitor.index for runner in gateway.runners.values()))
        if gone:
            devices.release(gone)
            gateway.feeds.forget_devices()
            for runner in gateway.runners.values():
                for name in gone & runner.monitor.index.keys():
                    runner.erase(name)
