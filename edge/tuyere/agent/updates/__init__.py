"""The gateway's side of `tuyere push`: signed orders, shadows, probation, and what survives a restart."""
