"""Numbers that a device writes as text for people: with a unit, a decimal comma, or thousands marked."""

import re

from tuyere.block import BAD, number_of

MAX_UNITS = 50_000  # signals of devices whose unit is remembered
# Only known units, since other words after a number make it something else: `404 Not Found`, `1.2k`.
SIMPLE_UNIT = (
    r"(?:[nuµμmcdhkMG]?(?:VA|[Vv]ar|[WA]h|Hz|Pa|bar|Nm|[Oo]hm|[VAWJNSLΩglms])|[°º\ufffd] ?[CF]?|deg ?[CF]"
    r"|% ?(?:RH|rH)?|psi[ag]?|pp[mb]|rpm|RPM|lu?x|dB[mA]?|min|mph|mmHg|inHg|[CFKht℃℉])[23²³]?"
)
# Right after the digits, K may mean thousands.
UNIT = rf"(?:\s++|(?!K))(?P<unit>{SIMPLE_UNIT}(?:/{SIMPLE_UNIT})?)"
HEXADECIMAL = re.compile(r"(\d++)([ACF]\d?)")  # or else a whole number and its unit
LEADING = r"[1-9]\d{0,2}"
WRITTEN = re.compile(
    rf"(?!{HEXADECIMAL.pattern}$)(?P<sign>[-+\u2212]?)(?:"
    rf"(?P<either>{LEADING},\d{{3}})"
    rf"|(?P<point>\d++\.?\d*+|\.\d++|{LEADING}(?>,\d{{3}})++\.\d++)"
    rf"|(?P<comma>(?:\d++|{LEADING}(?>\.\d{{3}})++),\d++)"
    rf")(?:{UNIT})?"
)


class WrittenNumbers:
    """A signal keeps the unit that it first had, so that `1.2 kW` is never taken for less than `900 W`."""

    def __init__(self) -> None:
        self._units: dict[int, str] = {}

    def read(self, device: str, signal: str, text: str) -> float:
        """BAD unless it can be read in just one way, which `1,200` cannot."""
        text = text.strip()
        key = hash((device, signal))
        if whole := HEXADECIMAL.fullmatch(text):
            return number_of(whole[1]) if self._units.get(key) == whole[2] else BAD
        match = WRITTEN.fullmatch(text)
        if not match or match["either"]:
            return BAD
        if unit := match["unit"]:
            if len(self._units) < MAX_UNITS:
                self._units.setdefault(key, unit)
            if self._units.get(key) != unit:
                return BAD
        if match["comma"]:
            number = number_of(match["comma"].replace(".", "").replace(",", "."))
        else:
            number = number_of(match["point"].replace(",", ""))
        return -number if match["sign"] in ("-", "\u2212") and number != BAD else number
