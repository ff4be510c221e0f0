"""Single machines that run for weeks or years, with faults at the times that the user names."""
