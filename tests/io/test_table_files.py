"""Files as people, spreadsheets and instruments save them."""

import gzip
import subprocess
import sys
import zipfile
from datetime import date, datetime, time, timedelta

import h5py
import numpy as np
import openpyxl
import pytest
import xarray
from click.testing import CliRunner
from scipy.io import netcdf_file

import spdebayes
from spdebayes.cli import main
from spdebayes.core.errors import InputError
from spdebayes.io.tables import columns, read_matrix, read_table, read_vector

NAN = np.nan
X = np.arange(120)
Y = (100 + X + np.random.default_rng(0).standard_normal(120)).round(2)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def lines(header, row):
    return "\n".join([header, *(row(x, f"{y:.2f}") for x, y in zip(X.tolist(), Y, strict=True))]) + "\n"


def days(*parts):
    return (datetime(*parts) - datetime(1970, 1, 1)) / timedelta(1)


def assert_column(table, key, expected):
    np.testing.assert_allclose(table.column(key).values, expected, rtol=1e-14)


def heard(table):
    return "\n".join(table.notes)


ORDINARY = {
    "quote": ("x\ty\tnote", lambda x, y: f"{x}\t{y}\t" + ('"see log' if x == 20 else "ok"), X, Y, ""),
    "hash": (
        "id,x,y",
        lambda x, y: f"{'s' if x % 3 else '#'}{x},{x},{y}",
        X[X % 3 > 0],
        Y[X % 3 > 0],
        "40 lines",
    ),
    "all-hash": ("id,x,y", lambda x, y: f"#{x},{x},{y}", X, Y, ""),
    "compact": (
        "x,y",
        lambda x, y: f"{date(2019, 11, 1) + timedelta(x):%Y%m%d},{y}",
        days(2019, 11, 1) + X,
        Y,
        "dates",
    ),
    "dollars": ("x,y", lambda x, y: f"{x},${y}", X, Y, "$"),
    "percent": ("x,y", lambda x, y: f"{x},{y}%", X, Y, "as printed"),
    "clock": ("x,y", lambda x, y: f"{x // 6:02}:{x % 6}0:00,{y}", X / 6, Y, "hours"),
    "stars": ("x,y", lambda x, y: f"{x},{'***' if x == 119 else y}", X, [*Y[:-1], NAN], "dropped 1 of 120"),
    "tags": ("tags,x,y", lambda x, y: f"a;b,{x},{y}", X, Y, ""),
}


@pytest.mark.parametrize(("header", "row", "x", "y", "note"), ORDINARY.values(), ids=ORDINARY)
def test_ordinary_files_are_read_and_fitted(saved, header, row, x, y, note):
    path = saved(lines(header, row))
    assert_column(read_table(path), "x", x)
    assert_column(read_table(path), "y", y)
    result = CliRunner().invoke(main, ["fit", "regression", str(path), "--x", "x", "--y", "y"])
    assert result.exit_code == 0, result.output
    assert note in " ".join(result.output.split())


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["Höhe", "durée", "µ", "prix €"])
def test_names_survive_their_encoding(saved, encoding, name):
    text = lines(f"x;y (°C);{name}", lambda x, y: f"{x};{y.replace('.', ',')};{x}")
    table = read_table(saved(text, encoding=encoding))
    assert table.names == ["x", "y (°C)", name]
    assert_column(table, "y", Y)


@pytest.mark.parametrize("header", ["Δt,σ²,λ", "t,φ,ψ", "x,αβ,R²", "t,θ₁,θ₂", "x,y,時間"])
def test_a_short_utf_8_file_keeps_its_names(saved, header):
    assert read_table(saved(f"{header}\n1,2,3\n4,5,6\n")).names == header.split(",")


def test_measurements_and_points_that_look_like_compact_dates_stay_numbers(saved):
    x, y = 2e7 + 10 * X, 20240301 + X % 28
    at = saved("x\n# one point\n20000101\n", "at.csv")
    fit = spdebayes.fit("regression", x=x, y=y, at=at)
    assert np.array_equal(fit.run.problem().y, y) and fit.at.tolist() == [20000101]
    assert "at.csv: 1 line was left out" in heard(fit)


@pytest.mark.parametrize(
    "cells",
    [
        ("$1,234.50", "-$2.00", "$-3"),
        ("£1,234.5", "(£2.00)", "£ (3)"),
        ("1.234,50 €", "-2,00 €", "−3\xa0€"),
        ("CHF 1'234.50", "CHF -2", "3-"),
        ("R$ 1.234,5", "-R$ 2", "R$ -3"),
        ("1234.5EUR", "-2EUR", "-3EUR"),
        ("1234,5 %", "-2%", "-3%"),
    ],
)
def test_amounts(saved, cells):
    for header in ("x\ty\n", ""):
        table = read_table(saved(header + "".join(f"1\t{cell}\n" for cell in cells)))
        assert_column(table, 2, [1234.5, -2, -3])
        assert "without its" in heard(table)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,234", "$5"], [1234, 5]),
        (["12:30 AM", "1:15 pm", "12:00:36 PM"], [0.5, 13.25, 12.01]),
        (["9:30", "36:00:00"], [9.5, 36]),
        (["12/31/99", "01/02/00"], [days(1999, 12, 31), days(2000, 1, 2)]),
        (["15-Mar-24", "1-Sept-24"], [days(2024, 3, 15), days(2024, 9, 1)]),
        (["Mar 2024", "May 2024"], [days(2024, 3, 1), days(2024, 5, 1)]),
        (["2024-03", "2024-12"], [days(2024, 3, 1), days(2024, 12, 1)]),
        (["15.03.2024 01:00+01:00", "16.03.2024"], [days(2024, 3, 15), days(2024, 3, 16)]),
        (["202402291230", "NA"], [days(2024, 2, 29, 12, 30), NAN]),
        (["20240229T123000", "20240301T000000"], [days(2024, 2, 29, 12, 30), days(2024, 3, 1)]),
        (["202312", "202401"], [days(2023, 12, 1), days(2024, 1, 1)]),
        (["200001", "200002"], [200001, 200002]),
        (["15MAR2024:06:00:00", "NA"], [days(2024, 3, 15, 6), NAN]),
        (["10000101", "10000102"], [10000101, 10000102]),
        (["20194567", "19873321", "20200101"], [20194567, 19873321, 20200101]),
        (["20230227", "20230228", "20230229"], [20230227, 20230228, 20230229]),
    ],
)
def test_cells(saved, cells, expected):
    assert_column(read_table(saved("x\ty\n" + "".join(f"1\t{cell}\n" for cell in cells))), "y", expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$1", "€2"], "line 3.*one unit"),
        (["5%", "0.06"], "line 3.*one unit"),
        (["1.234 €", "2.500 €"], "could be 1.234 or 1234"),
        (["01/15/60", "05/14/99"], "line 2.*four digits"),
        (["13/01/2024", "01/14/2024"], "line 3.*not a date"),
        (["10:00", "10:75", "11:00"], "line 3.*not a time"),
        (["00:30.5", "01:10.0"], "line 2.*not a time"),
        (["1:30", "1230", "2:00"], "line 3.*not a time"),
        (["13:30 AM", "1:00 PM"], "line 2.*not a time"),
        (["05:30", "55:30"], "line 3.*hours or minutes"),
        (["2003-04", "2004-05", "2005-06"], "span of two years"),
        (["1 kg", "2 kg"], "plain numbers$"),
        (["1", "lost", "2"], "name it with --missing$"),
    ],
)
def test_doubtful_cells(saved, cells, message):
    with pytest.raises(InputError, match=message):
        read_table(saved("x\ty\n" + "".join(f"1\t{cell}\n" for cell in cells)), missing=None).column("y")


def test_a_vector_is_not_advised_to_have_gaps(saved):
    with pytest.raises(InputError, match=r"correct it$"):
        read_vector(saved("1\nlost\n2\n"))


@pytest.mark.parametrize(
    "note",
    ['"two\nlines"', '"a, b\n\n# c\n12, d, e"', '"say ""no""\nagain"', '"open', '5" pipe'],
)
@pytest.mark.parametrize("form", ["{x},{y},{note}", "{note},{x},{y}"])
@pytest.mark.parametrize("every", [1, 50])
def test_quotes_cost_no_row(saved, note, form, every):
    header = form.format(x="x", y="y", note="note")
    text = lines(header, lambda x, y: form.format(x=x, y=y, note="ok" if x % every else note))
    table = read_table(saved(text))
    assert_column(table, "y", Y)
    assert not table.notes


@pytest.mark.parametrize("notes", [{20: '"see log', 50: 'pipe 5"'}, {20: '"', 21: '"'}, {20: '"a ""b'}])
def test_a_quote_never_swallows_rows(saved, notes):
    try:
        assert_column(
            read_table(saved(lines("x,y,note", lambda x, y: f"{x},{y},{notes.get(x, 'ok')}"))), 2, Y
        )
    except InputError as error:
        assert "line 22" in str(error) and "unclosed quote" in str(error)


def test_every_line_is_used_or_counted(saved):
    text = 'Survey of 2020\n\nid,x,y\n,(s),(m)\na,1,2\n@b,2,3\n\n"#c",3,4\nd,4,5\nTotal,10,14\nSource: ours\n'
    table = read_table(saved(text))
    assert_column(table, "y", [2, 4, 5])
    assert "7 lines were left out" in heard(table)
    assert "such as line 6" in heard(table)


@pytest.mark.parametrize("cell", ["NA", ""])
def test_a_first_row_with_a_gap_is_no_header(saved, cell):
    assert_column(read_table(saved(f"y,arm\n-,-\n{cell},c\n1,a\n2,b\n3,a\n")), "y", [NAN, 1, 2, 3])


def test_a_damaged_first_row_is_no_header(saved):
    with pytest.raises(InputError, match="line 2"):
        read_table(saved("y,arm\nlost,a\n1,a\n2,b\n3,a\n")).column("y")
    with pytest.raises(InputError, match="line 1"):
        read_matrix(saved("lost,1,2\n1,2,3\n4,5,6\n"))


ROWS = "a,1,2.5\nb,2,3.5\nc,3,4.5\n"


@pytest.mark.parametrize(
    ("text", "key", "note"),
    [
        ("country,2019,2020\n" + ROWS, "2020", "taken for the header"),
        ("Source: ours\n\n,2019,2020\n" + ROWS, "2020", "taken for the header"),
        ('"","1","2"\n' + ROWS, "2", "taken for the header"),
        ("id,x,y\na,1,2.5\n\ufeffid,x,y\nb,2,3.5\nc,3,4.5\n", "y", "line 3 repeats the header"),
        ("id,x,y\n" + ROWS + "Summary\nMean,2,3.5\nSD,1,1\n", "y", "3 lines were left out"),
        ("id,x,y\n" + ROWS + "Total (all),6,10.5\n", "y", "taken for a summary"),
        ("id,x,y\na,1,2.5\nTotal,2,3.5\nc,3,4.5\n", "y", "line 3, 'Total', was read as a row"),
        ("Device,AB,\nRate,1000,\n,,\nid,x,y\n" + ROWS, "y", "3 lines were left out"),
        ("u,v\n1,2\n\nid,x,y\n" + ROWS, "y", "line 2 could be a row of another table"),
        ('# made by R\n"x","y"\n' + ROWS, "y", "1 line was left out"),
        ("Trial\n#,x,y\n" + ROWS, "y", "1 line was left out"),
        ("% id,x,y\n,(s),(m)\n" + ROWS, "y", "1 line was left out"),
        ("x y\n0.1 1 2.5\n0.2 2 3.5\n0.3 3 4.5\n", "y", "taken for row labels"),
        ("state,x,y\nNY,1,2.5\nSC,2,3.5\nSD,3,4.5\n", "y", ""),
        ("1990,2000,2.5\n1991,2100,3.5\n1992,2300,4.5\n", 3, ""),
        ("# id x y\n" + ROWS, "y", ""),
        ("dry weight (g)\n2.5\n3.5\n4.5\n", "dry weight", ""),
        ("1 000\t2.5\n2 000\t3.5\n3 000\t4.5\n", 2, ""),
        (ROWS, 3, ""),
        ("y\n\f\n2.5\n3.5\n4.5\n", "y", "1 line was left out"),
        ("id,x,y,\n" + ROWS, "y", ""),
        ("id,1d,2d\n" + ROWS, "2d", ""),
        (("id,x,y\n" + ROWS).replace("\n", "\r\r\n"), "y", ""),
        ('"y"\n"1" 2.5\n"2" 3.5\n"3" 4.5\n', "y", ""),
        ("y,birth\n2.5,term\n3.5,birth\n4.5,birth\n", "y", ""),
        ('# gmx rms\n@ yaxis label "y"\n0 2.5\n1 3.5\n2 4.5\n', "y", ""),
    ],
)
def test_layouts_give_their_rows_and_a_clean_one_no_note(saved, text, key, note):
    table = read_table(saved(text))
    assert_column(table, key, [2.5, 3.5, 4.5])
    assert note in heard(table) if note else not table.notes


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n0.5,1.5\n2.5,0.5\n",
        "id,400,410,420\na,3,1,2\nb,5,9,1\n",
        "land,2019\na,3\nb,5\n",
        "yes\nno\nyes\n",
    ],
)
def test_a_first_line_that_could_be_a_header_or_a_row_is_named(saved, text):
    assert "header" in heard(read_table(saved(text)))


@pytest.mark.parametrize("last", ["<LOD,a,u", "12a,b,7", "lost,a,u,v"])
def test_a_damaged_last_row_is_no_remark(saved, last):
    with pytest.raises(InputError, match="line 6"):
        read_table(saved("y,arm,site\n" + "1,a,u\n" * 4 + last + "\n")).column("y")


def test_one_name_over_a_date_and_its_time_among_blanks(saved):
    table = read_table(saved("when y\n2024-03-15 06:00 1\n2024-03-16 12:00 2\n"))
    assert_column(table, "when", [days(2024, 3, 15, 6), days(2024, 3, 16, 12)])
    assert_column(table, "y", [1, 2])


def test_a_spreadsheet_s_serial_dates_stay_numbers_aloud(saved):
    table = read_table(saved("date,time\n45280,1\n45283,45283\n"))
    assert_column(table, "time", [1, 45283])
    assert not table.notes
    assert_column(table, "date", [45280, 45283])
    assert "date format" in heard(table)


def test_times_that_pass_midnight_are_noted(saved):
    table = read_table(saved("t,y\n23:00,1\n23:30,2\n00:00,3\n"))
    assert_column(table, "t", [23, 23.5, 0])
    assert "pass midnight" in heard(table)


@pytest.mark.parametrize(
    "text", ["x;y\n1;987\n2;1.234\n", "x;y\n1.5;987\n2.5;1,234\n", "x;y\n1,5;1.234\n" + "2;1.500\n" * 200]
)
def test_a_mark_that_could_group_thousands_among_semicolons_is_refused(saved, text):
    with pytest.raises(InputError, match="could be"):
        read_table(saved(text)).column("y")


@pytest.mark.parametrize(
    ("header", "encoding"),
    [("µ,°", "cp1252"), ("время,масса", "cp1251"), ("時間,温度　値、", "shift_jis"), ("x,y", "utf-32")],
)
@pytest.mark.parametrize("end", ["", "\n"])
def test_numbers_are_read_under_names_in_any_script(saved, header, encoding, end):
    assert read_matrix(saved(f"{header}\n1,2\n3,4{end}", encoding=encoding)).tolist() == [[1, 2], [3, 4]]


def test_plain_hdf5_with_a_netcdf_name(tmp_path):
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file["y"] = np.float16([1, 2, 3])
    assert read_vector(tmp_path / "a.nc").tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "start", ["days since start", "months since 2000-01-01", "nanoseconds since 2000-01-01"]
)
def test_netcdf_times_that_are_no_dates_stay_numbers(tmp_path, start):
    xarray.Dataset({"t": ("row", [1.0, 2.0], {"units": start})}).to_netcdf(tmp_path / "a.nc")
    table = read_table(tmp_path / "a.nc")
    assert_column(table, "t", [1, 2])
    assert start in heard(table)


def test_a_single_column_of_time_stamps(saved):
    table = read_table(saved("when\n2024-03-15 06:00\n2024-03-16 12:00\n"))
    assert_column(table, "when", [days(2024, 3, 15, 6), days(2024, 3, 16, 12)])


def test_notes_on_vectors_and_matrices_reach_the_run(saved):
    forward, data = saved("1,0\n# 5,5\n0,1\n", "G.csv"), saved("y\n1%\n2%\n", "y.csv")
    model = {
        "kind": "inverse",
        "forward": str(forward),
        "data": str(data),
        "prior": 1.0,
        "noise": 1.0,
        "n": 1,
    }
    notes = heard(spdebayes.run({"model": model, "sampler": {"draws": 20}}))
    assert "G.csv: 1 line was left out" in notes
    assert "without its % sign" in notes


@pytest.mark.parametrize(
    ("low", "high", "period"),
    [
        ("-PI", "PI", (-1, 1)),
        ("-pi/2", "+pi/2", (-0.5, 0.5)),
        ("0", "2pi", (0, 2)),
        ("-0.5*pi", "1.5PI", (-0.5, 1.5)),
    ],
)
def test_ranges_of_angles(saved, low, high, period):
    table = read_table(saved(f"#! FIELDS t a\n#! SET min_a {low}\n#! SET max_a {high}\n0 1\n1 0\n", "COLVAR"))
    assert table.column("a").period == pytest.approx(np.pi * np.array(period))
    assert not table.notes


def test_an_xvg_directive_is_no_header(saved):
    text = '@ xaxis label "t"\n@ yaxis label "angle"\n@TYPE xy\n0 1\n1 2\n'
    assert read_table(saved(text, "a.xvg")).names == ["t", "angle"]


def test_xvg_sets_have_their_own_columns(saved):
    head = '@ xaxis label "x"\n@ yaxis label "first"\n@TYPE xy'
    text = lines(head, lambda x, y: '&\n@ yaxis label "second"\n' * (x == 60) + f"{x % 60} {y}")
    table = read_table(saved(text, "sets.xvg"))
    for key, expected in [("x", X[:60]), ("first", Y[:60]), ("second", Y[60:])]:
        assert_column(table, key, expected)
    table = read_table(saved('@ s0 legend "a"\n@ s1 legend "b"\n0 1\n1 2\n&\n5 3\n&\n', "uneven.xvg"))
    for key, expected in [(1, [0, 1, 5]), ("a", [1, 2, NAN]), ("b", [NAN, NAN, 3])]:
        assert_column(table, key, expected)


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_netcdf_by_its_conventions(tmp_path, engine):
    y, stamps = np.where(X == 5, NAN, Y), np.datetime64("2020-01-01T00", "ns") + X * np.timedelta64(6, "h")
    packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 160, "_FillValue": -32767}
    encoding = {"y": packing, "time": {"units": "hours since 1900-01-01"}}
    data = xarray.Dataset({"y": (("time", "lat"), y[:, None])}, {"time": stamps, "lat": [52.0]})
    data.to_netcdf(tmp_path / "a.nc", engine=engine, encoding=encoding)
    data.assign(other=("z", [1.0, 2.0])).to_netcdf(tmp_path / "b.nc", engine=engine, encoding=encoding)
    for name in ("a.nc", "b.nc:y"):
        table = read_table(tmp_path / name)
        assert_column(table, "y", y)
        assert_column(table, "time", days(2020, 1, 1) + X / 4)
        assert table.column("time").is_date
    assert read_vector(tmp_path / "b.nc:other").tolist() == [1, 2]
    with pytest.raises(InputError, match=r"b\.nc:other"):
        read_table(tmp_path / "b.nc")


def test_netcdf_valid_range_default_fill_and_model_calendar(tmp_path):
    with netcdf_file(tmp_path / "a.nc", "w") as file:
        file.createDimension("t", 3)
        t, a, b = (file.createVariable(key, "d", ("t",)) for key in "tab")
        t[:], t.units, t.calendar = [0, 30, 60], "days since 2000-01-01", "360_day"
        a[:], a.valid_range, b[:] = [1, 999, 3], np.array([0.0, 10.0]), [1, 2, 9.969209968386869e36]
    table = read_table(tmp_path / "a.nc")
    for key, expected in [("t", [0, 30, 60]), ("a", [1, NAN, 3]), ("b", [1, 2, NAN])]:
        assert_column(table, key, expected)
    assert "360_day" in heard(table)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_title_dates_and_a_footer(tmp_path):
    rows = [
        [f"#{i}", date(2024, 3, 1 + i), time(i, 30), 1.234 * i, "#DIV/0!" if i == 2 else i] for i in range(4)
    ]
    header = ["id", "day", "clock", "y\n(mm)", "ratio"]
    data = [["Trial of 2024"], [], header, *rows, ["Total", None, None, 7.404]]
    table = read_table(workbook(tmp_path / "a.xlsx", About=[["By us"]], Data=data))
    assert_column(table, "day", days(2024, 3, 1) + np.arange(4))
    assert_column(table, "clock", 0.5 + np.arange(4))
    assert_column(table, "y", 1.234 * np.arange(4))
    assert "3 lines were left out" in heard(table)
    with pytest.raises(InputError, match="line 6, 'ratio': '#DIV/0!'"):
        table.column("ratio")


def test_sheets_are_chosen_by_name_and_formulas_give_their_saved_values(tmp_path):
    path = workbook(tmp_path / "a.xlsx", One=[[1, 2]], Two=[[3, "=A1*2"], [4, 5]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for entry in old.namelist():
            content = old.read(entry).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            new.writestr(entry, content.replace(b"<v></v>", b"<v>6</v>"))
    assert read_matrix(tmp_path / "b.xlsx:Two").tolist() == [[3, 6], [4, 5]]
    with pytest.raises(InputError, match=r"b\.xlsx:One"):
        read_table(tmp_path / "b.xlsx")
    with pytest.raises(InputError, match="did you mean 'Two'"):
        read_table(tmp_path / "b.xlsx:Twoo")


def test_oversized_files_are_refused_unread(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("y", (10**12,), "f8", chunks=(1000,))
    (tmp_path / "a.nc").write_bytes((tmp_path / "a.h5").read_bytes())
    np.save(tmp_path / "a.npy", np.zeros(2000))
    np.savez_compressed(tmp_path / "a.npz", y=np.zeros(2000))
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1,2\n" * 2000))
    monkeypatch.setattr(columns, "MAX_ROWS", 1000)
    for suffix in ("h5", "nc", "npy", "npz", "gz"):
        with pytest.raises(InputError, match="longer than the limit"):
            read_table(tmp_path / f"a.{suffix}")
    (tmp_path / "line.gz").write_bytes(gzip.compress(b"1," * 20_000_000, 1))
    with pytest.raises(InputError, match="a line of over"):
        read_table(tmp_path / "line.gz")


def test_a_plain_file_loads_no_library_that_it_does_not_need(saved):
    script = (
        "import sys; from spdebayes.io.tables import read_table\n"
        "lazy = {'clevercsv', 'dateutil', 'netCDF4', 'python_calamine'}\n"
        "assert not (lazy | {'charset_normalizer'}) & set(sys.modules)\n"
        "read_table(sys.argv[1]).matrix(); assert not lazy & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, saved("x,y\n2024-01-01,2.5\n")], check=True)


def test_a_wide_matrix_keeps_its_order(tmp_path):
    matrix = np.random.default_rng(0).standard_normal((3, 70))
    np.savetxt(tmp_path / "wide.csv", matrix, delimiter=",")
    np.testing.assert_array_equal(read_matrix(tmp_path / "wide.csv"), matrix)
