import csv

import numpy as np
import pytest

from spdebayes.core.errors import InputError
from spdebayes.io.export import write_csv


def test_numbers_keep_their_digits_and_text_stays_text(tmp_path):
    path = tmp_path / "out.csv"
    write_csv(path, {"=1+1": np.array([-0.1, np.nan]), 'a,"b"': ["@x", None], "n": [np.float64(1 / 3), 2]})
    rows = list(csv.reader(path.read_text().splitlines()))
    assert rows == [["'=1+1", 'a,"b"', "n"], ["-0.1", "'@x", repr(1 / 3)], ["", "", "2"]]


def test_a_file_is_kept_unless_forced(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("mine")
    with pytest.raises(InputError, match="--force"):
        write_csv(path, {"x": [1]})
    assert path.read_text() == "mine"
    write_csv(path, {"x": [1]}, force=True)
    assert path.read_text() == "x\n1\n"
