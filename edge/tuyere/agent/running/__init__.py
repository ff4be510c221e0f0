"""Plans at work: a runner for each kind, and the checkpoints, plots and notices that follow it."""
