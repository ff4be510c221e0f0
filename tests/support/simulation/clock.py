"""True time, and the gateway's two views of it."""

START = 1_780_000_000.0


class Clock:
    def __init__(self):
        self.now = 0.0  # true seconds since the simulation began
        self.error = 0.0  # of the gateway's wall clock
        self.booted = 0.0

    def wall(self):
        return START + self.now + self.error

    def steady(self):
        return 20.0 + self.now - self.booted
