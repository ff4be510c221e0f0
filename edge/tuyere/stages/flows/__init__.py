"""Features and alarms for network flows."""

STAGES = {
    "decide": "classes:Decide",
    "encode": "encode:Encode",
    "host_counts": "hosts:HostCounts",
    "host_limits": "hosts:HostLimits",
    "host_timers": "hosts:HostTimers",
    "tally": "classes:Tally",
}
