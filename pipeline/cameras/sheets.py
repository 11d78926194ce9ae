"""Reading the list of cameras that an engineer already has. No message quotes a cell that could be a password."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, time
from pathlib import Path
from typing import Any

from pipeline.cameras.inventory import Entry
from pipeline.core.errors import UserError

MAX_BYTES = 20_000_000
"""Of a CSV file, or of the cells of a workbook once unpacked."""
MAX_ROWS, MAX_COLUMNS = 5000, 100
SEPARATORS = ",;\t|"
REQUIRED = ("name", "plant", "url")
HEADINGS = {
    "name": ("name", "cameraname", "camera", "cameraid"),
    "plant": ("plant", "plantname", "site"),
    "url": ("url", "rtspurl", "streamurl", "cameraurl", "rtsp", "stream", "source", "address"),
    "username": ("username", "user", "login"),
    "password": ("password", "passwd", "pwd", "pass"),
    "area": ("area",),
    "fleet": ("fleet",),
    "timezone": ("timezone",),
    "transport": ("rtsptransport", "transport"),
}
"""The headings of each column, without case, spaces or punctuation. The first that a sheet has is used."""

Rows = list[list[str]]


@dataclass
class Sheet:
    """The cameras of a file, and what in it was not used."""

    entries: list[Entry] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


def read_sheet(path: Path, encoding: str = "utf-8-sig") -> Sheet:
    """Read a CSV file, or each worksheet of an xlsx file that has the headings. An empty cell means no change."""
    sheet, faults = Sheet(), list[str]()
    seen: dict[str, tuple[str, Entry]] = {}
    for title, rows in _worksheets(path) if zipfile.is_zipfile(path) else [("", _csv_rows(path, encoding))]:
        if len(rows) > MAX_ROWS:
            raise UserError(f"{path} has more than {MAX_ROWS} rows. Split it.")
        for place, entry in _entries(title, rows, sheet.ignored, faults):
            first, same = seen.setdefault(entry.name, (place, entry))
            if same != entry:
                faults.append(f"{first} and {place} give one name to two cameras")
    if faults:
        more = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise UserError(f"{path}: {'; '.join(faults[:5])}{more}. Nothing was imported.")
    if not seen:
        raise UserError(f"{path} lists no camera under a row with the headings name, plant and url. Add that row.")
    sheet.entries = [entry for _, entry in seen.values()]
    return sheet


def _entries(title: str, rows: Rows, ignored: list[str], faults: list[str]) -> Iterator[tuple[str, Entry]]:
    columns: dict[str, int] = {}
    width = 0
    for number, row in enumerate(rows, start=1):
        place, filled = f"{title}row {number}", [index for index, cell in enumerate(row) if cell]
        if headings := _columns(row):
            columns, width = headings, filled[-1] + 1
            used = [_heading(row[index]) for index in columns.values()]
            for index in sorted(set(filled) - set(columns.values())):
                if _heading(row[index]) in used:
                    faults.append(f"{place} has two columns headed {row[index]!r}")
                elif (note := f"column {row[index]!r}") not in ignored:
                    ignored.append(note)
        elif columns and filled:
            cells: dict[str, Any] = {column: row[index] for column, index in columns.items() if index in filled}
            if len(filled) == 1 and "url" not in cells:  # a section's title, or a note under the table
                ignored.append(place)
            elif missing := [column for column in REQUIRED if column not in cells]:
                faults.append(f"{place} has no {' or '.join(missing)}")
            elif filled[-1] >= width:
                faults.append(f"{place} has more cells than headings (put quotes round a cell that holds a separator)")
            elif dates := [column for column, cell in cells.items() if isinstance(cell, _Date)]:
                faults.append(f"{place} has a date as its {dates[0]} (format the cell as text and type it again)")
            else:
                yield place, Entry(**cells)
    if title and not columns and any(map(any, rows)):
        ignored.append(title.strip())


def _heading(cell: str) -> str:
    return re.sub(r"\(.*?\)|[\W_]", "", cell[:100]).casefold()


def _columns(row: list[str]) -> dict[str, int]:
    """Where each column is, if this is the row of headings."""
    headings, columns = [_heading(cell) for cell in row], {}
    for column, spellings in HEADINGS.items():
        if found := [spelling for spelling in spellings if spelling in headings]:
            columns[column] = headings.index(found[0])
    return columns if all(column in columns for column in REQUIRED) else {}


def _csv_rows(path: Path, encoding: str) -> Rows:
    _check_size(path, path.stat().st_size)
    try:
        text = path.read_text(encoding)
    except UnicodeError:
        fix = "Save it as xlsx or as CSV UTF-8, or give its --encoding, such as gbk, cp1252 or utf-16."
        raise UserError(f"{path} is neither xlsx nor {encoding.removesuffix('-sig')} text. {fix}") from None
    except LookupError:
        raise UserError(f"No encoding is named {encoding!r}. Try gbk, cp1252 or utf-16.") from None
    top = text.splitlines()[:MAX_ROWS]
    separator = next((mark for line in top for mark in SEPARATORS if _columns(line.split(mark))), None)
    if separator is None:
        return []
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows: Rows = []
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
    except csv.Error:
        raise UserError(f"{path}: row {len(rows) + 1} has a stray quote. Save it again from a spreadsheet.") from None
    while rows and not any(rows[-1]):
        rows.pop()
    return rows


def _worksheets(path: Path) -> Iterator[tuple[str, Rows]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml")))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles that it cannot keep
            workbook = openpyxl.load_workbook(file, data_only=True)
    except UserError:
        raise
    except Exception:  # openpyxl's errors share no base class
        raise UserError(f"{path} is not an xlsx workbook, or is damaged. Save it as xlsx or CSV.") from None
    for worksheet in workbook.worksheets:
        # Formatting alone can stretch a sheet to a million rows.
        height, width = min(worksheet.max_row, MAX_ROWS + 1), min(worksheet.max_column, MAX_COLUMNS)
        rows = [[_cell_text(cell) for cell in row] for row in worksheet.iter_rows(max_row=height, max_col=width)]
        for merged in worksheet.merged_cells.ranges:  # a plant's name, written once beside all its cameras
            for row in rows[merged.min_row : merged.max_row] if merged.min_col <= width else []:
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        while rows and not any(rows[-1]):
            rows.pop()
        if worksheet.sheet_state == "visible":
            yield f"sheet {worksheet.title!r} ", rows


class _Date(str):
    """What a spreadsheet made of a name such as 3-12. The text that was typed is lost."""


def _cell_text(cell: Any) -> str:
    if isinstance(cell.value, date | time):
        return _Date(cell.value)
    if isinstance(cell.value, int) and set(cell.number_format) == {"0"}:  # shown with leading zeros
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value).strip()


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path} holds more than {MAX_BYTES // 10**6} MB. Save the cameras in a file of their own.")
