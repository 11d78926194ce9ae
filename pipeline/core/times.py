"""Times as people type them."""

import re
import unicodedata
from datetime import UTC, date, datetime, time, tzinfo

from dateutil import parser

from pipeline.core.errors import UserError

MAX_LENGTH = 100
_YEAR_FIRST = re.compile(r"\s*(19|20)\d\d")
# dateutil reads UTC+8 as POSIX does: eight hours behind. People mean ahead.
_NAMED_OFFSET = re.compile(r"(?i)(?:UTC|GMT)\s*(?=[+-])")
_AS_IN_FILE_NAMES = re.compile(r"(?<=\d)[_ T](\d\d)[-_.](\d\d)(?:[-_.](\d\d))?(?![\d:])")
_CHINESE_UNITS = str.maketrans({"年": "-", "月": "-", "日": " "})


def parse_time(text: str, zone: tzinfo, day: date | None = None) -> datetime:
    """Read `now`, or a date and a time in any unambiguous spelling, as UTC.

    It is in `zone` unless it names an offset. A time alone is on `day`, by default today, and a date alone is midnight.
    """
    present = datetime.now(zone)
    if text.strip().lower() == "now":
        return present.astimezone(UTC)
    fix = "Write it as 2026-03-01 14:30, adding an offset such as +08:00 if it is not the plant's time."
    if len(text) > MAX_LENGTH or re.fullmatch(r"\s*[\d.]{0,7}\s*", text):  # 1430 would be read as a year
        raise UserError(f"{text[:MAX_LENGTH]!r} is not a time. {fix}")
    plain = _NAMED_OFFSET.sub("", unicodedata.normalize("NFKC", text).translate(_CHINESE_UNITS))
    plain = _AS_IN_FILE_NAMES.sub(lambda found: f" {found[1]}:{found[2]}:{found[3] or '00'}", plain)
    midnight = datetime.combine(day or present.date(), time())
    orders = [False] if _YEAR_FIRST.match(text) else [False, True]
    try:
        readings = {parser.parse(plain, default=midnight, dayfirst=order, tzinfos=_offset) for order in orders}
        moments = [reading.replace(tzinfo=reading.tzinfo or zone).astimezone(UTC) for reading in readings]
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is not a time. {fix}") from None
    if len(moments) > 1:
        raise UserError(f"{text!r} could have the day or the month first. {fix}")
    moment: datetime = moments[0]
    return moment


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError(f"{name} is more than one time zone")
    return seconds
