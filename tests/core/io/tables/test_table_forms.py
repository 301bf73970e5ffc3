"""Encodings, containers, sheets and shapes of one table."""

import gzip
import lzma
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from illposed.core.errors import UserError
from illposed.core.io.tables import reading
from illposed.core.io.tables.long import widened
from illposed.core.io.tables.table import from_frame
from illposed.core.io.tables.writing import write_table
from illposed.water.config import Reflectance, WaterTableConfig
from illposed.water.simulation import simulate
from illposed.water.spectra.tables import DIALECT

read_table = partial(reading.read_table, dialect=DIALECT)  # the examples are spectra of water
BANDS = ["Rrs_443", "Rrs_490", "Rrs_560", "Rrs_665"]
WIDE = simulate(12, seed=0)[[*BANDS, "Chla"]].round(6)
WIDE.insert(0, "station", [f"S{row}" for row in range(12)])
TEXT = WIDE.to_csv(index=False)
pytestmark = pytest.mark.usefixtures("outputs")


def read(text, **options):
    Path("table.csv").write_text(text, encoding="utf-8")
    return read_table(Path("table.csv"), **options)


def samples_of(path, **options):
    options = {"targets": ["Chla"], "folds": 2} | options
    return WaterTableConfig(path=path, recogniser=Reflectance(), **options).build().samples


def assert_is_wide(samples):
    assert samples.columns.names == BANDS
    np.testing.assert_array_equal(np.hstack([samples.train.x, samples.train.y]), WIDE.iloc[:, 1:])


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(
            ("cp1252", word)
            for word in ("\u00b5g/L", "Léman", "São João", "Päijänne", "Temp (°C)", "Großer Plöner See")
        ),
        *(("cp932", word) for word in ("琵琶湖", "霞ヶ浦", "地点", "しじみ湖", "水温(℃)")),
        *((encoding, word) for encoding in ("utf-8", "utf-8-sig", "utf-16") for word in ("é", "湖", "Ã©±²³", "a")),
    ],
)
def test_text_survives_its_encoding(encoding, word):
    for frame in (WIDE.assign(lake=word), WIDE.assign(**{word: "x"})):
        Path("a.csv").write_bytes(frame.to_csv(index=False).encode(encoding))
        write_table(read_table(Path("a.csv")), pd.DataFrame(index=range(12)), Path("b.csv"))
        pd.testing.assert_frame_equal(pd.read_csv("b.csv"), frame)


def save_xls(path):
    sheet = (book := xlwt.Workbook()).add_sheet("Data")
    for (row, column), value in np.ndenumerate(np.vstack([WIDE.columns, WIDE.to_numpy()])):
        sheet.write(row, column, value)
    book.save(path)


SAVERS = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT.encode())),
    "a.csv.xz": lambda path: path.write_bytes(lzma.compress(TEXT.encode())),
    "a.parquet": WIDE.to_parquet,
    "indexed.parquet": WIDE.set_index("station").to_parquet,
    "a.ods": lambda path: WIDE.to_excel(path, index=False, engine="odf"),
    "a.xls": save_xls,
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_container_gives_the_same_samples_and_a_damaged_one_is_named(name):
    SAVERS[name](path := Path(name))
    assert_is_wide(samples_of(path))
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(UserError, match="damaged"):
        read_table(path)


def test_the_visible_sheet_that_holds_the_columns_is_read_and_named():
    with pd.ExcelWriter("book.xlsx") as writer:
        WIDE[:6].to_excel(writer, sheet_name="Old", index=False)
        pd.DataFrame({"About": ["A survey", "of lakes"]}).to_excel(writer, sheet_name="Read me", index=False)
        WIDE[["station", "Chla"]].to_excel(writer, sheet_name="Lab", index=False)
        WIDE.to_excel(writer, sheet_name="Both", index=False)
        writer.book.create_sheet("Empty")
        writer.book["Old"].sheet_state = "hidden"
        writer.book.active = 1
    assert_is_wide(samples := samples_of("book.xlsx"))
    assert any("sheet 'Both'" in note and "'Old' (hidden)" in note for note in samples.notes)


def by_wavelength():
    long = WIDE.melt(["station", "Chla"], var_name="wavelength", value_name="Rrs")
    return long.assign(wavelength=long.wavelength.str[4:].astype(float))


LONG = {
    "by wavelength": by_wavelength(),
    "sample by sample, with an index": by_wavelength().sort_values("Chla", key=lambda c: c.index % 12).reset_index(),
    "with a flag and a deviation": by_wavelength().assign(qc=["ok"] * 47 + ["glint"], sd=np.arange(48) / 999),
    "with no name for a sample": by_wavelength().drop(columns="station"),
    "with the target once": by_wavelength().assign(Chla=lambda long: long.Chla.where(long.index < 12)),
    "by measurement": WIDE.melt("station", var_name="Parameter", value_name="Result").assign(unit="x"),
    "as R names it": by_wavelength().rename(columns={"wavelength": "Wavelength..nm."}),
    "in German": by_wavelength().rename(columns={"wavelength": "Wellenlänge"}),
    "with band names too": by_wavelength().assign(band=lambda long: "B" + (long.index // 12).astype(str)),
    "with NA for the target": by_wavelength().assign(
        Chla=lambda long: long.Chla.astype(str).where(long.index < 12, "NA")
    ),
    "by both": pd.concat(
        [
            by_wavelength().drop(columns="Chla").rename(columns={"Rrs": "value"}).assign(variable="Rrs"),
            WIDE[["station", "Chla"]].rename(columns={"Chla": "value"}).assign(variable="Chla"),
        ]
    ),
}


@pytest.mark.parametrize("name", LONG)
def test_a_long_table_gives_the_same_samples(name):
    LONG[name].to_csv("long.csv", index=False)
    assert_is_wide(samples_of("long.csv"))


@given(st.integers(0, 999), st.integers(2, 6), st.integers(4, 30))
def test_widening_undoes_melting_in_any_order_of_rows(seed, bands, rows):
    draws = np.random.default_rng(seed)
    wide = pd.DataFrame(draws.integers(1, 60, (rows, bands)) / 7, columns=400 + 10 * np.arange(bands))
    wide = wide.assign(site=np.arange(rows) // 2, day=np.arange(rows) % 2)
    long = wide.melt(["site", "day"], var_name="Wavelength (nm)", value_name="a").sample(frac=1, random_state=seed)
    table = widened(from_frame(long), DIALECT)
    order = np.argsort(2 * table.numbers("site") + table.numbers("day"))
    for band in wide.columns[:bands]:
        np.testing.assert_array_equal(table.numbers(f"a_{band}")[order], wide[band])


def test_a_long_table_that_cannot_be_gathered_is_refused():
    pd.concat([by_wavelength(), by_wavelength()[:5]]).to_csv("twice.csv", index=False)
    with pytest.raises(UserError, match="row for each wavelength"):
        samples_of("twice.csv")
    LONG["by measurement"].assign(unit=["x"] * 59 + ["mg/L"]).to_csv("units.csv", index=False)
    with pytest.raises(UserError, match="gives Chla in x, mg/l"):
        samples_of("units.csv")


def test_text_that_is_called_xls_is_text():
    WIDE.to_csv("a.xls", sep="\t", index=False)
    assert_is_wide(samples_of("a.xls"))


def test_a_wavelength_may_be_a_feature():
    by_wavelength().to_csv("a.csv", index=False)
    assert len(samples_of("a.csv", features=["wavelength", "Rrs"]).train) == 48
    by_wavelength().rename(columns={"Rrs": "index_of_refraction"}).drop(columns="Chla").to_csv("a.csv", index=False)
    samples = samples_of("a.csv", targets=["index_of_refraction"])
    assert (samples.columns.names, len(samples.train)) == (["wavelength"], 48)


@pytest.mark.parametrize("upper", ["station,Rrs,,,,Chla", "station,Rrs,Rrs,Rrs,Rrs,Chla"])
def test_names_in_two_rows_are_joined(upper):
    Path("a.csv").write_text(f"A title\n{upper}\n,443,490,560,665,\n" + TEXT.partition("\n")[2], encoding="utf-8")
    assert_is_wide(samples_of("a.csv"))


@pytest.mark.parametrize("quoted", [[3], [3, 8], [11], [12], [1, 2]])
def test_a_stray_quote_is_refused_by_its_line(quoted):
    lines = [line + (',"5 cm' if place in quoted else ",ok") for place, line in enumerate(TEXT.splitlines())]
    with pytest.raises(UserError, match=f"Line {quoted[0] + 1} .* quote"):
        read("\n".join(lines))


def test_a_note_of_several_lines_is_one_cell():
    note = "Depths, in m:\n0.5, 1, 2, 3, 5"
    assert read(WIDE.assign(note=note).to_csv(index=False)).text("note").tolist() == [note] * 12


@pytest.mark.parametrize(
    "second",
    [
        WIDE.rename(columns={"Rrs_490": "Rrs_510"}),
        WIDE.assign(TSS=1),
        WIDE.rename(columns=lambda name: name.replace("_", "")),
    ],
)
@pytest.mark.parametrize("rows", [2, 12])
def test_a_second_header_with_other_columns_is_refused(second, rows):
    with pytest.raises(UserError, match=rf"Line {rows + 2} .* second header"):
        read(WIDE[:rows].to_csv(index=False) + second.to_csv(index=False))


def test_joined_files_may_each_have_a_byte_order_mark():
    assert len(read(2 * f"\ufeff{TEXT}").cells) == 24


@pytest.mark.parametrize("upper", ["Site,rhow,,,,Lab", ",rhow,,,,", "Site,rhow,rhow,rhow,rhow,Lab"])
def test_the_kind_of_reflectance_above_its_wavelengths_is_kept(upper):
    table = read(f"{upper}\nstation,443,490,560,665,Chla\n" + TEXT.partition("\n")[2])
    assert table.names == ["station", "rhow_443", "rhow_490", "rhow_560", "rhow_665", "Chla"]


@pytest.mark.parametrize("separator", [" ", ","])
def test_numpys_header_names_its_own_columns(separator):
    np.savetxt("a.txt", WIDE.iloc[:, 1:], header=separator.join(WIDE.columns[1:]), delimiter=separator)
    assert_is_wide(samples_of("a.txt"))


def test_a_column_called_wave_need_not_make_a_table_long():
    pd.DataFrame(
        {"site": list("abcd") * 3, "wave": np.arange(12) // 4, "x": WIDE.Rrs_443, "Chla": [1, 2, 3, 4] * 3}
    ).to_csv("a.csv")
    assert len(samples_of("a.csv").train) == 12


def test_a_bound_in_a_long_table_is_no_measurement():
    long = LONG["by measurement"].assign(Qualifier=[""] * 59 + ["<"])
    assert np.isnan(widened(from_frame(long), DIALECT).numbers("Chla")).tolist() == [False] * 11 + [True]


def test_another_sheet_never_stands_in_for_a_damaged_one():
    with pd.ExcelWriter("book.xlsx") as writer:
        WIDE.to_excel(writer, sheet_name="Data", index=False)
        WIDE.rename(columns={"Rrs_490": "x"}).to_excel(writer, sheet_name="Data", index=False, startrow=13)
        WIDE[:6].to_excel(writer, sheet_name="Old", index=False)
    with pytest.raises(UserError, match=r"sheet 'Data'.* second header"):
        samples_of("book.xlsx")


NUMBERS = WIDE.iloc[:, 1:]
FOOTERS = {
    "describe": NUMBERS.describe().to_csv(header=False),
    "with an error and a count": NUMBERS.agg(["mean", "sem", "count"])
    .set_axis(["Mean (n=12)", "SE", "n"])
    .to_csv(header=False),
    "with a source": NUMBERS.agg(["median"]).to_csv(header=False) + "Source: a lab,,,,,\n",
}


@pytest.mark.parametrize("name", FOOTERS)
def test_a_footer_of_statistics_holds_no_sample(name):
    Path("a.csv").write_text(TEXT + FOOTERS[name], encoding="utf-8")
    assert_is_wide(samples_of("a.csv"))


def test_subtotals_are_no_samples():
    def total(rows, name):
        return NUMBERS[rows].sum().to_frame().T.assign(station=name)

    parts = [WIDE[:5], total(slice(5), "North Total"), WIDE[5:], total(slice(5, None), "South Total")]
    pd.concat([*parts, total(slice(None), "Grand Total")]).to_csv("a.csv", index=False)
    assert_is_wide(samples_of("a.csv"))


@pytest.mark.parametrize("name", ["SD", "Total", "mean", "Max", "Count"])
def test_a_station_may_be_called_like_a_total(name):
    assert read(TEXT.replace("S11", name)).text("station").tolist()[-2:] == ["S10", name]


def test_true_totals_go_and_a_station_above_them_stays():
    totals = WIDE.iloc[:, 1:].agg(["mean", "std", "max"]).round(4).to_csv(header=False)
    assert read(TEXT.replace("S11", "SD") + totals).text("station").tolist()[-2:] == ["S10", "SD"]


def test_a_band_that_pandas_renamed_is_no_band_and_tenths_of_a_nanometre_are():
    WIDE.assign(**{"Rrs_443.1": 0.5}).to_csv("a.csv", index=False)
    with pytest.raises(UserError, match="second column of the same name"):
        samples_of("a.csv")
    assert len(Reflectance().positions([f"Rrs_{443 + step / 10:g}" for step in range(22)])) == 22


@pytest.mark.parametrize("own", ["Chl-a (\u00b5g/L)", "chl_a", "CHL A [mg m-3]", "Chla_ugL", "Chl.a..\u00b5g.L."])
def test_a_name_finds_its_column_and_says_so(own):
    table = from_frame(pd.DataFrame({own: [1], "Chlb": [2], "Chla (SD)": [3], "Chla_sd": [4]}))
    assert (table.find("Chla"), table.find_all(["Chla"])) == (own, [f"Read {own!r} as Chla"])


@pytest.mark.parametrize(
    ("wanted", "names", "cause"),
    [
        ("Chla", ["Chl-a (ug/L)", "Chl a (RFU)"], "could be"),
        ("depth (m)", ["depth (ft)"], "no column"),
        ("Rrs", ["Rrs(443)"], "no column"),
        ("PM25", ["PM2.5"], "no column"),
        ("Chla", ["Chla (log10)", "Chla (uncertainty)", "Chla (CV %)", "Chla (model)", "Chla (n)"], "no column"),
    ],
)
def test_a_name_finds_nothing_that_could_be_something_else(wanted, names, cause):
    with pytest.raises(UserError, match=cause):
        from_frame(pd.DataFrame(columns=names)).find(wanted)


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("o.xlsx", lambda name: pd.read_excel(name, engine="calamine", dtype={"id": str})),
        ("o.parquet", pd.read_parquet),
        ("o.tsv.gz", lambda name: pd.read_csv(name, sep="\t", decimal=",", dtype={"id": str})),
    ],
)
def test_the_ending_decides_the_format(name, load):
    write_table(read("id;x;note\n007;0,5;a\vb\n008;2;c\n"), pd.DataFrame({"y": [1.5, 2.5]}), Path(name))
    assert load(name).to_numpy().tolist() == [["007", 0.5, "a\vb", 1.5], ["008", 2, "c", 2.5]]


def test_parquet_keeps_its_types():
    stored = pa.table(
        {"code": ["1", "2"], "day": pd.to_datetime(["2020-01-02", None]), "n": pa.array([1, None], "int8")}
    )
    pq.write_table(stored, "a.parquet")
    write_table(read_table(Path("a.parquet")), pd.DataFrame(index=range(2)), Path("b.parquet"))
    assert pq.read_table("b.parquet").equals(stored)


def test_what_a_format_cannot_hold_is_refused():
    tall = from_frame(pd.DataFrame({"x": np.zeros(2**20, int)}))
    for table, name, cause in ((tall, "o.xlsx", "1,048,575 rows"), (read(TEXT), "o.xls", "names no format")):
        with pytest.raises(UserError, match=cause):
            write_table(table, pd.DataFrame(), Path(name))
    assert not list(Path().glob("*o.*"))


def test_a_small_file_that_unpacks_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr("illposed.core.io.tables.sources.TABLE_BYTES", 10**5)
    Path("a.csv.gz").write_bytes(gzip.compress(TEXT.encode() * 1000))
    with pytest.raises(UserError, match="limit"):
        read_table(Path("a.csv.gz"))
    pq.write_table(pa.table({"x": ["a" * 1000] * 1000}), "a.parquet")
    with pytest.raises(UserError, match="limit"):
        read_table(Path("a.parquet"))
    cell = '<t:table-cell t:number-columns-repeated="80" t:value-type="float"/>'
    with zipfile.ZipFile("a.ods", "w") as archive:
        archive.writestr(
            "content.xml", f'<t:table-row xmlns:t="t" t:number-rows-repeated="1000000">{cell}</t:table-row>'
        )
    with pytest.raises(UserError, match="claims 1,000,000 rows"):
        read_table(Path("a.ods"))
    (book := openpyxl.Workbook()).active["XFD100000"] = 1
    book.save("far.xlsx")
    with pytest.raises(UserError, match="stray cell"):
        read_table(Path("far.xlsx"))
