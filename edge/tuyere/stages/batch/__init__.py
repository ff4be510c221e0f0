"""The course of a batch so far. `batch` comes first: the others read the clock that it writes."""

STAGES = {  # kind: "module:Class"
    "batch": "following:Batch",
    "earlier-batches": "following:EarlierBatches",
    "either": "following:Either",
    "widening": "following:Widening",
    "history": "course:History",
    "grey": "course:Grey",
}
