"""The course of a batch so far. `batch` comes first: the others read the clock that it writes."""

STAGES = {  # kind: "module:Class"
    "batch": "clock:BatchClock",
    "earlier-batches": "previous_batches:PreviousBatches",
    "either": "either:Either",
    "widening": "adaptive_interval:AdaptiveInterval",
    "history": "history:BatchHistory",
    "grey": "grey:Grey",
}
