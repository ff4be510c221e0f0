"""The gateway agent, and everything that the workstation packages share with it."""

import os

__version__ = "0.3.0.dev0"

# onnxruntime reads this when it is imported; its API switch can come too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
