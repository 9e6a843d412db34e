import gzip
from contextlib import suppress
from datetime import date, timedelta

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spdebayes.core.errors import InputError
from spdebayes.io.export import iso_dates
from spdebayes.io.tables import complete, read_matrix, read_table, read_vector

NAN = np.nan
quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def save(content, name="data[1]*.csv"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return save


@quick
@given(
    rows=st.lists(st.lists(st.integers(-(10**7), 10**7), min_size=3, max_size=3), min_size=4, max_size=30),
    dialect=st.sampled_from(
        [(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("  ", "."), (" ", ",")]
    ),
    header=st.booleans(),
    title=st.sampled_from(["", "Results of the survey in 2020\n", "# made by hand; x, y\n\n", "sep=;\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_every_way_of_saving_gives_the_same_numbers(saved, rows, dialect, header, title, newline, encoding):
    separator, mark = dialect
    values = np.array(rows) / 100
    lines = [["dose", "Größe", "y"]] * header + [
        [f"{v:.2f}".replace(".", mark) for v in row] for row in values
    ]
    table = read_table(saved((title + newline.join(map(separator.join, lines)) + newline).encode(encoding)))
    for index, key in enumerate(["dose", "Größe", "y"] if header else [1, "2", 3]):
        np.testing.assert_array_equal(table.column(key).values, values[:, index])


@quick
@given(st.text(alphabet='0123456789,,;;\t  \n\n\n."#@-/:eax!', max_size=80) | st.binary(max_size=40))
def test_any_content_is_read_or_refused_with_a_message(saved, content):
    with suppress(InputError):
        table = read_table(saved(content))
        assert table.matrix().shape[0] == table.rows


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,2.5\n2,NA\n3,-4\n",
        "x,y\n1,2.5\n2,.\n3,-4",
        "x;y\n1;2,5\n2;\n;\n3;−4\n",
        'Trial,\n,\n"x","y"\n"1","2,5"\n"2","#N/A"\n"3","-4,0"\n',
        "x,y\n(s),(m)\n1,2.5\n2,-99\n3,-4\n",
        "# x y\n1 2.5\n2 nan\n3 -4\n",
        '"x" "y"\n"a" 1 2.5\n"b" 2 NA\n"c" 3 -4\n',
        "  x   y\n 1 \t 0.25D1\n 2 \t -99.0\n 3 \t -4\n",
        'note,x,y\n"a; b, c",1,2.5\nit\'s,2,?\n,3,-4\n',
        "x,y\n1,2.5,\n2,,\n3,-4,\n",
        "X , y [mm]\n1 , 2.5\n2 , n/a\n3 , -4\n",
    ],
)
def test_forms_of_one_table(saved, text):
    table = read_table(saved(text), missing=-99)
    np.testing.assert_array_equal(table.column("x").values, [1, 2, 3])
    np.testing.assert_array_equal(table.column("y").values, [2.5, NAN, -4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n2,abc\n3,4\n", "line 3, 'y': 'abc' is not a number"),
        ("x,y\n1,abc\n2,2\n3,4\n4,5\n", "line 2, 'y': 'abc' is not a number"),
        ("x,y\n1,2\n2,1,5\n3,4\n4,4\n5,5\n", "line 3 has 3 fields"),
        ("x,y\n1\n2,1\n3,4\n4,4\n5,5\n", "line 2 has 1 fields"),
        ('x,y\n1,"1,234"\n2,"5,678"\n', "could be 1234 or 1.234"),
        ("x;y\n1,5;1.234\n2,5;5.678\n", "could be 1.234 or 1234"),
        ("y\n1,5\n2,25\n3,5\n", "decimal commas"),
        ("x,y\n1,01/02/2024\n2,03/02/2024\n", "day first or month first"),
        ("x,y\n1,2024-01-01\n2,2024-01-02\n3,2024-02-30\n4,2024-03-01\n", "line 4.*not a date"),
        ("x,y\n1,inf\n2,1\n", "infinite"),
        ("y,y\n1,2\n", "2 columns called 'y'"),
        ("x,yy\n1,2\n", "did you mean 'yy'"),
        ("1,2\n3,4\n", "no header"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text)).column("y")


def test_thousands_separators(saved):
    for text in ['y\n"1,234.5"\n12\n', "x;y\n1;1.234,5\n2;12\n", "x;y\n1;1 234,5\n2;12\n"]:
        assert read_table(saved(text)).column("y").values.tolist() == [1234.5, 12]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", '"%B %d, %Y"'])
@pytest.mark.parametrize(("clock", "fraction"), [("", 0), (" 18:00", 0.75)])
def test_dates_are_days_since_1970(saved, form, clock, fraction):
    dates = [date(1970, 1, 1) + timedelta(days) for days in (-400, 0, 14, 20_000)]
    form = form.replace("%Y", "%Y" + clock) if form[0] == '"' else form + clock
    column = read_table(saved("t,y\n" + "".join(f"{d.strftime(form)},1\n" for d in dates))).column("t")
    assert column.is_date
    np.testing.assert_allclose(column.values - fraction, [-400, 0, 14, 20_000])
    assert iso_dates(column.values)[2] == "1970-01-15" + ("T18:00:00" if clock else "")


def test_labels(saved):
    table = read_table(saved("ok,arm\nYes,b\nno,a\n,NA\nTRUE,b\n"))
    np.testing.assert_array_equal(table.column("ok").values, [1, 0, NAN, 1])
    arms = table.categories("arm")
    np.testing.assert_array_equal(arms.values, [1, 0, NAN, 1])
    assert arms.labels == ("a", "b")


def test_incomplete_rows_are_dropped_aloud():
    table = read_table({"x": [1, 2, None, 4], "y": np.float32([-99.99, 2, 3, 4])}, missing=[-99.99])
    (x, y), notes = complete([table.column("x"), table.column("y")])
    assert x.values.tolist() == y.values.tolist() == [2, 4]
    assert notes == ("dropped 2 of 4 rows with a missing value ('x' in 1, 'y' in 1)",)


def test_colvar_with_a_restart_and_a_line_cut_short(saved):
    head = "#! FIELDS time phi d\n#! SET min_phi -pi\n#! SET max_phi pi\n"
    table = read_table(saved(f"{head} 0.0 1.5 2\n 0.2 -3 2\n{head} 0.4 3 2\n 0.6 1", "COLVAR"))
    assert table.column("phi").values.tolist() == [1.5, -3, 3]
    assert table.column("phi").period == (-np.pi, np.pi)
    assert table.column("d").period is None
    assert "cut short" in table.notes[0]


def test_xvg(saved):
    text = '# gmx\n@ xaxis  label "Time (ps)"\n@ s0 legend "Rg"\n@ s1 legend "RgX"\n0 1 2\n1 3 4\n&\n'
    table = read_table(saved(text, "gyrate.xvg"))
    assert table.column("time").values.tolist() == [0, 1]
    assert table.column("RgX").values.tolist() == [2, 4]


def test_binary_files_and_python_objects(tmp_path, saved):
    matrix = np.arange(6.0).reshape(3, 2)
    columns = {"x": matrix[:, 0], "y": matrix[:, 1]}
    np.save(tmp_path / "m.npy", matrix)
    np.savez(tmp_path / "c.npz", **columns)
    np.savez(tmp_path / "two.npz", A=matrix, b=np.ones(5))
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file["g/x"], file["g/y"], file["other"] = columns["x"], columns["y"], np.ones(7)
    pd.DataFrame(matrix).to_csv(tmp_path / "frame.csv")
    names = ["m.npy", "c.npz", "two.npz:A", "c.h5:/g", "frame.csv"]
    zipped = saved(gzip.compress(b"0 1\n2 3\n4 5\n"), "m.txt.gz")
    objects = [
        zipped,
        matrix.tolist(),
        columns,
        pd.DataFrame(columns),
        pd.DataFrame(columns).to_records(False),
    ]
    for source in [*(tmp_path / name for name in names), *objects]:
        np.testing.assert_array_equal(read_matrix(source), matrix)
    with pytest.raises(InputError, match=r"two\.npz:A"):
        read_matrix(tmp_path / "two.npz")


def test_data_frame_types():
    frame = pd.DataFrame(
        {
            "t": pd.to_datetime(["1970-01-02", None]),
            "zoned": pd.to_datetime(["1970-01-02 01:00+01:00", None]),
            "count": pd.array([1, None], "Int64"),
            "flag": pd.array([True, None], "boolean"),
            "answer": pd.Categorical(["yes", None]),
        }
    )
    np.testing.assert_array_equal(read_table(frame).matrix(), [[1] * 5, [NAN] * 5])


def test_vectors(saved):
    for text in [
        "1.5\n2\n3\n",
        "xbar\n1.5\n2\n3\n",
        "1.5,2,3\n",
        "1.5 2 3",
        "v,\n1.5,\n2,\n3,\n",
        "v\n１．５\n2\n3",
    ]:
        assert read_vector(saved(text)).tolist() == [1.5, 2, 3]
    with pytest.raises(InputError, match="line 2: a value is missing"):
        read_vector(saved("1\nNA\n3\n"))


@pytest.mark.parametrize("cell", ['""', "#DIV/0!", "about 0.9"])
def test_a_bad_first_value_of_a_vector_is_never_skipped(saved, cell):
    with pytest.raises(InputError, match="line 2"):
        read_vector(saved(f"xbar\n{cell}\n0.3\n0.2\n0.1\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n0.5\n0.2\n", "header"),
        ("0.5 0.2 0.1\n0.01\n", "line 1 has 3"),
        ("v\n0.5\n\n0.2\n0.1\n", "line 3 is blank"),
    ],
)
def test_a_vector_whose_values_could_shift_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_vector(saved(text))


def test_what_is_no_table_is_refused(tmp_path, saved):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    for source in [
        tmp_path,
        tmp_path / "absent",
        tmp_path / "objects.npy",
        saved("x", "a.xlsx"),
        saved("x", "a.h5"),
        3,
    ]:
        with pytest.raises(InputError):
            read_table(source)
