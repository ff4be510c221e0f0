"""What historians, loggers and spreadsheets call things. Supporting another should start here.

Column names are compared as `plain` gives them. Where several would do, the earlier one wins.
"""

import re

from tuyere.block import FAULT_WORDS

TIME_NAMES = (
    "time", "timestamp", "datetime", "tstamp", "timestring", "lastchanged", "dateandtime", "eventtime",
    "ts", "epoch", "unixtime", "zeitstempel", "zeit", "uhrzeit", "heure", "hora", "date", "datum", "fecha",
)  # fmt: skip
UNSURE_NAMES = ("ts", "epoch", "date")  # as numbers, these are the time only if they rise
TIME_SUFFIX = r"(utc|local|unix|epoch|s|secs?|seconds|ms|us|ns)?"
MILLISECOND_NAMES = ("milliseconds", "millitm", "millis", "msec")  # Citect, FactoryTalk
WINCC_SERIAL = "Time_ms"  # days since 1899-12-30, times a million
DEVICE_NAMES = ("device", "deviceid")
TAG_NAMES = (
    "tag", "tagname", "tagpath", "varname", "entityid", "path", "name", "signal", "variable", "point",
    "pointname", "field", "metric", "parameter", "channel", "sensor", "itemid", "nodeid", "tagid",
)  # fmt: skip
VALUE_NAMES = ("value", "varvalue", "tagvalue", "val", "reading", "wert", "state")
LABEL_NAMES = ("label", "class", "anomaly", "fault", "failure", "attack", "changepoint")
UNIT_NAMES = ("unit", "units", "uom", "engunits", "unitofmeasurement", "einheit")

# Each name of a quality column, with its good code where the name alone settles that.
QUALITY_NAMES = {
    "opcquality": None, "quality": None, "qualitycode": None, "validity": "1", "valid": "1", "isgood": "1",
    "good": "1", "statuscode": "0", "status": None, "qual": None, "q": None,
}  # fmt: skip
OPC_GOOD = range(192, 256)  # OPC DA, and Ignition after it
GOOD_QUALITY = re.compile(r"(good|ok|valid|true|gut)(?![a-z])|good", re.IGNORECASE)
BAD_QUALITY = re.compile(r"bad|uncertain|error|invalid|questionable|stale|false|schlecht", re.IGNORECASE)

STOP_TAGS = ("$RT_OFF$", "$RT_DIS$")  # WinCC stopped or lost its connection, which ends every hold
BOOKKEEPING_TAG = re.compile(r"\$RT_\w+\$")

# These may be states of a text signal, but do not show that a signal is one.
PLACEHOLDERS = FAULT_WORDS | {
    "na", "n/a", "null", "none", "-", "--", "---", "?", "missing", "unknown", "bad", "error", "err",
    "shutdown", "configure", "inf", "-inf", "infinity", "-infinity",
}  # fmt: skip

UNIT = re.compile(
    r"[\[(].*[\])]|.*[°%/³²µ].*|deg.*|[kmM]?(m|s|g|A|V|W|Pa|Hz|bar|l|L|Wh|N|Nm)|[CFKh-]|psi|rpm|pp[mb]|min|units?"
)


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def time_rank(name: str) -> int | None:
    """How surely a name is that of the time, 0 being surest. None if it is not."""
    found = re.fullmatch(f"({'|'.join(TIME_NAMES)}){TIME_SUFFIX}", plain(name))
    if not found:
        return None
    return TIME_NAMES.index(found[1]) + (len(TIME_NAMES) if found[2] else 0)
