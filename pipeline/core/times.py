"""Times as people type them."""

import re
import warnings
from datetime import UTC, date, datetime, time, tzinfo

from dateutil import parser

from pipeline.core.errors import UserError

MAX_LENGTH = 100
_YEAR_FIRST = re.compile(r"\s*(19|20)\d\d")
# dateutil reads UTC+8 as POSIX does: eight hours behind. People mean ahead.
_NAMED_OFFSET = re.compile(r"(?i)(?:UTC|GMT)\s*(?=[+-])")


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
    midnight, plain = datetime.combine(day or present.date(), time()), _NAMED_OFFSET.sub("", text)
    orders = [False] if _YEAR_FIRST.match(text) else [False, True]
    try:
        with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
            readings = {parser.parse(plain, default=midnight, dayfirst=day_first) for day_first in orders}
        moments = [reading.replace(tzinfo=reading.tzinfo or zone).astimezone(UTC) for reading in readings]
    except (ValueError, OverflowError, parser.UnknownTimezoneWarning):
        raise UserError(f"{text!r} is not a time. {fix}") from None
    if len(moments) > 1:
        raise UserError(f"{text!r} could have the day or the month first. {fix}")
    return moments[0]
