from datetime import date

import openpyxl
import pytest

from pipeline.cameras.inventory import Entry
from pipeline.cameras.sheets import read_sheet
from pipeline.core.errors import UserError

CLEAN = "name,plant,url,password\ngate,北厂,rtsp://cam/1,007\nyard,北厂,clips,\n"
EXPECTED = [Entry("gate", "北厂", "rtsp://cam/1", password="007"), Entry("yard", "北厂", "clips")]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "cameras.csv").write_bytes(text.encode(encoding))
    return read_sheet(tmp_path / "cameras.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").rstrip(),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        "Cameras, March\n\n" + CLEAN.replace("\n", "\n,,,\n\n") + "2 cameras\n",
        CLEAN + CLEAN,
        'RTSP URL,Notes,"Camera Name",PASSWORD,Site\nrtsp://cam/1,"a, b",gate,007,北厂\nclips,,yard,,北厂\n',
    ],
)
def test_a_csv_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text).entries == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "headings name, plant and url"),
        ("name,url\ngate,rtsp://u:hunter2@cam\n", "headings name, plant and url"),
        (CLEAN + "roof,,rtsp://u:hunter2@cam,\n", "row 4 has no plant"),
        (CLEAN + "gate,south,x,hunter2\n", "row 2 and row 4 give one name"),
        (CLEAN + "roof,south,x,hunter2,more\n", "row 4 has more cells than headings"),
        (CLEAN + 'roof,south,x,"hunter2\nwell,south,y,\n', "row 4 has a stray quote"),
        ("name,plant,url,URL\na,b,c,d\n", "two columns"),
    ],
)
def test_an_ambiguous_file_is_refused_by_row_without_showing_a_password(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause) as caught:
        read(tmp_path, text)
    assert "hunter2" not in str(caught.value)


def test_another_encoding_is_asked_for_and_not_guessed(tmp_path):
    with pytest.raises(UserError, match="--encoding"):
        read(tmp_path, CLEAN, "gbk")
    assert read_sheet(tmp_path / "cameras.csv", "gbk").entries == EXPECTED


def test_a_workbook_with_a_cover_a_title_merged_cells_and_numbers(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("CCTV")
    sheet.append(["All cameras"])
    sheet.append([None, "Name", "Plant", "URL", "Password", "Installed"])
    sheet.append([None, "gate", "北厂", "rtsp://cam/1", 7, date(2020, 1, 1)])
    sheet.append([None, "yard", None, "clips"])
    sheet["E3"].number_format = "000"
    sheet.merge_cells("A1:F1")
    sheet.merge_cells("C3:C4")
    workbook.save(tmp_path / "cameras.xlsx")
    read = read_sheet(tmp_path / "cameras.xlsx")
    assert (read.entries, read.ignored) == (EXPECTED, ["sheet 'Sheet'", "column 'Installed'"])

    sheet["B4"] = date(2025, 3, 12)
    workbook.save(tmp_path / "cameras.xlsx")
    with pytest.raises(UserError, match="sheet 'CCTV' row 4 has a date as its name"):
        read_sheet(tmp_path / "cameras.xlsx")
