from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from illposed.core.errors import UserError
from illposed.core.io.tables.reading import read_table
from illposed.core.io.tables.table import from_frame
from illposed.core.io.tables.writing import as_text, write_table

CLEAN = "id,Rrs_443,Chla\n007,0.0012,1250.5\n008,-0.0003,2\n009,1e-3,\n"
SAVED_OTHERWISE = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,Rrs_443,Chla\n007,"0,0012","1250,5"\n008,"-0,0003",2\n009,1e-3,\n',
    "title": "Survey of 2020, second leg\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("Rrs_443,Chla", "RRS 443,chla"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "European thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "spaced thousands": CLEAN.replace("1250", "1\u202f250"),
    "typeset minus": CLEAN.replace("-0.0", "\u22120.0"),
    "full-width digits": CLEAN.replace("1250", "\uff11\uff12\uff15\uff10"),
    "units": CLEAN.replace("Chla\n", "Chla\n,sr-1,mg/m3\n"),
    "dashes for units": CLEAN.replace("Chla\n", "Chla\n,-,-\n"),
    "totals": CLEAN + "Total,0.0019,1252.5\nMean:,0.0006,626\n",
    "a pivot's totals": CLEAN + "Grand Total,0.0019,1252.5\nStd. Dev.,0.001,883\n,max,1250.5\n",
    "NA": CLEAN.replace("3,\n", "3,NA\n"),
    "fill value": CLEAN.replace("3,\n", "3,-999\n"),
    "repeated header": CLEAN.replace("009", "id,Rrs_443,Chla\n009"),
    "repeated header in capitals": CLEAN.replace("009", "ID,RRS_443,CHLA\n009"),
    "a second header in another order": CLEAN.replace("009,1e-3,", "Chla,id,Rrs_443\n,009,1e-3"),
    "groups above the header": "Field,Field,Field\n" + CLEAN,
    "R's row names": "id\tRrs_443\tChla\n1\t007\t0.0012\t1250.5\n2\t008\t-0.0003\t2\n5\t009\t1e-3\tNA\n",
    "R's spaces": '"id" "Rrs_443" "Chla"\n"1" "007" 0.0012 1250.5\n"2" "008" -3e-04 2\n"3" "009" 0.001 NA\n',
    "a unit in a name": CLEAN.replace("Chla", "Chl-a (\u00b5g/L)"),
    "a Markdown fence": f"```csv\n{CLEAN}```\n",
}


@pytest.fixture
def table_of(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "table.csv")

    return read


@pytest.mark.parametrize("text", SAVED_OTHERWISE.values(), ids=SAVED_OTHERWISE)
def test_a_table_reads_the_same_however_it_was_saved(table_of, text):
    table = table_of(text)
    assert list(table.text("id")) == ["007", "008", "009"]
    np.testing.assert_array_equal(table.numbers("Rrs_443"), [0.0012, -0.0003, 0.001])
    np.testing.assert_array_equal(table.numbers("Chla"), [1250.5, 2, np.nan])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('a,b\n1,"1,250"\n2,"3,500"\n', "decimals or thousands"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "3 cells under 2"),
        ("a,b,c\n1,2,3\n4,6\n7,8,9\n", "2 cells under 3"),
        ("a,b,b\n1,2,3\n", "2 columns called"),
        ("a,b\n", "no rows"),
        ("a,bb\n1,2\n", "Did you mean bb"),
    ],
)
def test_what_is_ambiguous_is_named(table_of, text, cause):
    with pytest.raises(UserError, match=cause):
        table_of(text).numbers("b")


@pytest.mark.parametrize(("last", "rows"), [("Summe,10,4.6,", 4), (",10,4.6,", 4), ("e,10,3,1", 5), ("Max,4,2,1", 4)])
def test_a_row_of_sums_is_known_by_its_numbers(table_of, last, rows):
    table = table_of(f"site,x,y,z\na,1,0.5,1\nb,2,1.1,1\nc,3,1,1\nd,4,2,1\n{last}\n")
    assert (len(table.cells), len(table.notes)) == (rows, 5 - rows)


@pytest.mark.parametrize(
    ("last", "is_total"), [("Total,100001,250002.5", True), ("Mean,1,2.5", True), ("SD,7,9", False)]
)
def test_a_named_total_is_dropped_below_any_number_of_rows(table_of, last, is_total):
    table = table_of("site,x,y\n" + "a,1,2.5\n" * 100_001 + last)
    assert len(table.cells) == (100_001 if is_total else 100_002)


def test_a_class_may_be_called_like_a_total_and_rows_may_end_early(table_of):
    table = table_of("label,x,note\nMax,1\nAnn,2,odd\nAnn,3\nMax,4\n")
    assert table.numbers("x").tolist() == [1, 2, 3, 4]


def test_a_long_table_is_read_whole(table_of):
    table = table_of("a,b\n" + "".join(f"{row},x\n" for row in range(20_000)))
    np.testing.assert_array_equal(table.numbers("a"), np.arange(20_000))


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["Survey"], [], ["id", "day", "x", "y"], [7, date(2020, 5, 1), 0.1 + 0.2, 3.0], [12, None, -1]):
        sheet.append(row)
    sheet["A4"].number_format = sheet["A5"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    cells = read_table(tmp_path / "a.xlsx").cells
    assert cells.to_numpy().tolist() == [["007", "2020-05-01", "0.3", "3"], ["012", "", "-1", ""]]


def test_identifiers_and_text_are_not_measurements(table_of):
    rows = "".join(f"{row},{row * 7},{row:04},lake,{row / 3},{row % 2},{row}.5\n" for row in range(9))
    assert table_of("n,SampleID,code,site,depth,acid,grid\n" + rows).measured_names() == ["depth", "acid", "grid"]


@given(st.lists(st.floats(-900, 1e30), min_size=1, max_size=20))
def test_floats_survive_being_text(values):
    np.testing.assert_array_equal(from_frame(pd.DataFrame({"x": values})).numbers("x"), values)


def test_output_keeps_the_dialect_and_the_cells(table_of, tmp_path):
    write_table(table_of("id;x\n007;0,50\n=1+1;-2\n"), pd.DataFrame({"y": [1.5, np.nan]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == "id;x;y\n007;0,50;1,5\n'=1+1;-2;\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_output_keeps_a_byte_order_mark(table_of, tmp_path, mark):
    write_table(table_of(f"{mark}lake,x\nLéman,1\n"), pd.DataFrame({"y": [2]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == f"{mark}lake,x,y\nLéman,1,2\n"


def test_a_workbook_keeps_text_as_text(table_of, tmp_path):
    write_table(table_of("id,x\n007,0.5\n=1+1,2\n"), pd.DataFrame({"y": [1.5, 3]}), tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in (sheet["A2"], sheet["A3"], sheet["B2"])] == [
        ("007", "s"),
        ("=1+1", "s"),
        (0.5, "n"),
    ]
    assert list(read_table(tmp_path / "out.xlsx").text("id")) == ["007", "=1+1"]


@pytest.mark.parametrize("cell", ["-", "-1.5e-3", "+4", "a=b", ""])
def test_harmless_cells_are_unchanged(cell):
    assert as_text(cell) == cell


def test_measurements_with_names_like_identifiers_are_kept(table_of):
    assert table_of("NO,heat index,index,site_fold\n0.5,31,4,0\n0.7,35,9,1\n").measured_names() == ["NO", "heat index"]


def test_rows_of_empty_cells_can_keep_their_place(table_of):
    table = read_table(Path(table_of("a,b\n1,2\n,\n\n3,4\n").source), every_row=True)
    np.testing.assert_array_equal(table.numbers("a"), [1, np.nan, 3])


def test_categories_ignore_case_and_composition(table_of):
    assert set(table_of("lake,x\nL\u00e9man,1\nle\u0301man ,2\nLéman.,3\n").categories("lake")) == {"léman"}
