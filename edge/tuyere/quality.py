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
    # Scored, but lab results or ended batches contradict the model. It takes the place of the first three.
    # It comes last because models store the others by number, so only a model's last stage may give it.
    "unreliable",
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
    UNRELIABLE,
) = range(len(NAMES))
