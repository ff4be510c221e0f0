"""Why a row has no output, or a weaker one. The codes are plain numbers so that kernels can write them."""

NAMES = (
    "good",
    # Scored, but weaker. Where several apply, the later one is reported.
    "outside-training-range",
    "partial",
    # Went through the model, which had nothing to say.
    "warming-up",
    "not-running",
    "missing",
    # Never went through the model.
    "merged",
    "repeat",
    "late",
    "future",
    "no-input",
)
(
    GOOD,
    OUTSIDE_TRAINING_RANGE,
    PARTIAL,
    WARMING_UP,
    NOT_RUNNING,
    MISSING,
    MERGED,
    REPEAT,
    LATE,
    FUTURE,
    NO_INPUT,
) = range(len(NAMES))
