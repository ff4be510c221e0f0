"""The real agent core on a simulated clock, with stand-ins for the network alone.

with Simulation(tmp_path, '[alarms.hot]\\nsignal = "temp"\\nabove = 85\\non_delay = 30') as plant:
    plant.send("tank", temp=90)
    plant.wait(10)
    plant.kill()
    plant.restart()
    plant.wait(25)
    assert plant.standing == {("tank", "hot")}
"""

from support.simulation.gateway import Simulation

__all__ = ["Simulation"]
