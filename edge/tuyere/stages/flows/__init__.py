"""Features and alarms for network flows."""

STAGES = {
    "decide": "decide:Decide",
    "encode": "encode:Encode",
    "host_counts": "host_counts:HostCounts",
    "host_limits": "host_limits:HostLimits",
    "host_timers": "host_timers:HostTimers",
    "tally": "tally:Tally",
}
