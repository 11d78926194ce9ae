from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import UserError
from pipeline.core.times import parse_time

SHANGHAI = ZoneInfo("Asia/Shanghai")


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-21 14:30",
        "2026/3/21 2:30 PM",
        "2026.03.21 14:30:00",
        "20260321143000",
        "2026-03-21_14-30-00",
        "2026年3月21日 14\uff1a30",
        "21/03/2026 14:30",
        "21 march 2026, 14:30",
        " 14:30 ",
        "2026-03-21T06:30Z",
        "2026-03-21 15:30 +09:00",
        "2026-03-21 14:30 UTC+8",
    ],
)
def test_a_time_is_read_as_people_write_it(text):
    assert parse_time(text, SHANGHAI, date(2026, 3, 21)) == datetime(2026, 3, 21, 6, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "words"),
    [("01/03/2026 14:30", "day or the month first"), *((text, "not a time") for text in ("", "1430", "14:30 CST"))],
)
def test_an_unclear_time_is_refused(text, words):
    with pytest.raises(UserError, match=words):
        parse_time(text, SHANGHAI)


@given(st.floats(1e9, 4e9).map(lambda seconds: datetime.fromtimestamp(seconds, UTC)))
def test_what_the_commands_print_reads_back(moment):
    assert parse_time(moment.isoformat(), SHANGHAI) == moment
