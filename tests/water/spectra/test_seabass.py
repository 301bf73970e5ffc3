from functools import partial

import numpy as np
import pytest

from illposed.core.errors import UserError
from illposed.core.io.tables import reading
from illposed.water.spectra.tables import DIALECT

read_table = partial(reading.read_table, dialect=DIALECT)
FILE = """/begin_header
/missing=-99
/below_detection_limit=-8888
! a comment, with commas
/DELIMITER=space
/fields=station, Rrs443,chl
/units=none,1/sr,mg/m^3
/end_header@
007   0.002 -99.0
! another
008 0.003   -8888

009 -99 1.5
"""


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        FILE.replace("\n", "\r\n"),
        FILE.partition("007")[0].replace("space", "comma") + "007,0.002,-99\n008,0.003,-8888\n009,-99,1.5\n",
        "! note\n" * 99 + "station,Rrs443,chl\n007,0.002,-999\n008,0.003,\n009,,1.5\n",
    ],
)
def test_the_header_decides_names_separator_and_gaps(tmp_path, text):
    (tmp_path / "cruise.sb").write_bytes(text.encode())
    table = read_table(tmp_path / "cruise.sb")
    assert table.text("station").tolist() == ["007", "008", "009"]
    np.testing.assert_equal(
        [table.numbers("Rrs443"), table.numbers("chl")], [[0.002, 0.003, np.nan], [np.nan, np.nan, 1.5]]
    )


@pytest.mark.parametrize(
    ("old", "cause"), [("/fields", "no /fields"), ("/end_header", "no /end_header"), ("0.003", "2 cells")]
)
def test_a_broken_file_is_named(tmp_path, old, cause):
    (tmp_path / "cruise.sb").write_text(FILE.replace(old, "" if old[0] != "/" else "/other"), encoding="utf-8")
    with pytest.raises(UserError, match=cause):
        read_table(tmp_path / "cruise.sb")


@pytest.mark.parametrize(
    ("name", "shape", "column", "first"),
    [
        ("seabass/chl-AL9807.sb", (80, 8), "CHL", 1.7352),
        ("seabass/Tara_ACS_apcp2011_351ap.sb", (181, 176), "ap400.7", 0.0183),  # /fields ends with a comma
        ("seabass/FICE22_Manual_TriOS_Ancillary.sb", (13, 18), "relAz", 135),
        ("seabass/SeaWiFS_rrs_seabass.csv", (3635, 26), "seawifs_rrs412", 0.004373),
    ],
)
def test_real_files(real_data, name, shape, column, first):
    table = read_table(real_data / "water" / name)
    assert (table.cells.shape, table.numbers(column)[0]) == (shape, first)
