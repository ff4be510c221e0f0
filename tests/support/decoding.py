"""A decoder as a gateway makes it, whose blocks come back as plain rows."""

import math
from pathlib import Path
from zoneinfo import ZoneInfo

from tuyere.delivery import Delivery
from tuyere.formats import Context, Decoder, FormatSettings
from tuyere.model import Input

SAMPLES = Path(__file__).parents[1] / "formats" / "samples"
START = 1_773_130_500.0  # 2026-03-10T08:15:00Z, the time of the samples
NOW = START + 100
BERLIN = ZoneInfo("Europe/Berlin")


class Decoding:
    def __init__(self, names, *filters, text=(), **settings):
        self.published = []
        self.context = Context("port", filters, zone=BERLIN, publish=lambda *it: self.published.append(it))
        self.drops = self.context.drops
        inputs = [Input(name=name, text=name in text) for name in names]
        self.decoder = Decoder(FormatSettings(**settings), inputs, self.context)

    def send(self, topic, *payloads, now=NOW, **how):
        bodies = [it.encode() if isinstance(it, str) else it for it in payloads]
        return self.rows(self.decoder.decode(Delivery([topic.encode()] * len(bodies), bodies, **how), now))

    def values(self, topic, *payloads, **how):
        return [values for _, _, values in self.send(topic, *payloads, **how)]

    def retained(self):
        block = self.decoder.take_retained()
        assert block is None or block.retained
        return self.rows(block) if block else []

    def want(self, *names):
        self.decoder.want([Input(name=name) for name in names])

    def tick(self, now):
        block = self.decoder.tick(now)
        return self.rows(block) if block else []

    def rows(self, block):
        """Device, time to the millisecond, and the readings that are not absent."""
        return [
            (
                self.context.devices.names[device],
                round(time, 3),
                {name: it for name, it in zip(block.names, values, strict=True) if not math.isnan(it)},
            )
            for device, time, values in zip(
                block.device, block.time.tolist(), block.values.tolist(), strict=True
            )
        ]
