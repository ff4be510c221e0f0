"""`tuyere demo`: a broker, motes, a furnace PLC, the trainer and the agent, together on loopback."""

HOST = "127.0.0.1"
SPEED = 120.0  # so that a heat takes a minute
