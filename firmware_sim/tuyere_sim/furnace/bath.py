"""The slag bath: a heat balance, and first-order fuming of its zinc.

Coal and air are blown through the tuyeres. With little coal, it burns out and heats the bath. With much, it
gives carbon monoxide, which frees zinc as vapour and cools the bath. The vapour burns again above the slag,
which lights the flame. The constants are of a plausible size, and are not fitted to any plant.
"""

import math
from dataclasses import dataclass

# Units: tonnes, seconds, megajoules and degrees Celsius.
SLAG_HEAT_CAPACITY = 1.15
MELTING_HEAT = 1500.0  # takes cold charge from the yard to liquid at LIQUIDUS
LIQUIDUS = 1100.0
MELTING_RATE = 1.1e-5  # of the solids, each second, for each degree above LIQUIDUS
COAL_PER_HERTZ = 1.5e-5  # what the screw feeder delivers in a second
AIR = 4.2e-4  # the coal that the blast could burn completely in a second
COAL_HEAT = 27_000.0
PARTIAL_BURN_LOSS = 0.21  # heat given up for each unit of coal beyond what the air can burn
GAS_HEAT_CAPACITY = 5.3e-3  # of a second's off-gas
WALL_LOSS = 1.35e-3  # to the water jackets, for each degree
REDUCTION_HEAT = 2900.0
FUMING_RATE = 4.9e-4  # of the zinc, each second, at REFERENCE in a fully reducing gas
REFERENCE = 1220.0
ACTIVATION = 13_000.0  # kelvin
USUAL_SLAG = 40.0


@dataclass
class Bath:
    liquid: float
    solid: float
    zinc: float  # tonnes, in liquid and solid alike
    temperature: float
    reactivity: float  # slag chemistry and coal quality, which no instrument shows; usually 1
    wall_loss: float = WALL_LOSS
    fuming: float = 0.0  # tonnes of zinc a second
    reducing: float = 0.0  # 0 for burnt-out gas, near 1 for the richest

    @property
    def zinc_percent(self) -> float:
        return 100 * self.zinc / (self.liquid + self.solid)

    def charge(self, tonnes: float, zinc_percent: float) -> None:
        self.solid += tonnes
        self.zinc += tonnes * zinc_percent / 100

    def blow(self, coal: float, seconds: float) -> None:
        """Let time pass, with `coal` tonnes blown in each second."""
        excess = max(coal - AIR, 0.0)
        self.reducing = 1 - math.exp(-4 * excess / AIR)
        arrhenius = math.exp(ACTIVATION * (1 / (REFERENCE + 273) - 1 / (self.temperature + 273)))
        stirring = USUAL_SLAG / (self.liquid + self.solid)  # the same gas serves more slag
        dissolved = self.zinc * self.liquid / (self.liquid + self.solid)
        self.fuming = FUMING_RATE * self.reactivity * arrhenius * self.reducing * stirring * dissolved
        melting = MELTING_RATE * max(self.temperature - LIQUIDUS, 0.0) * self.solid
        gained = COAL_HEAT * (min(coal, AIR) - PARTIAL_BURN_LOSS * excess)
        lost = (GAS_HEAT_CAPACITY + self.wall_loss) * self.temperature
        used = MELTING_HEAT * melting + REDUCTION_HEAT * self.fuming
        self.temperature += seconds * (gained - lost - used) / (SLAG_HEAT_CAPACITY * self.liquid)
        self.solid -= seconds * melting
        self.liquid += seconds * (melting - self.fuming)
        self.zinc -= seconds * self.fuming
