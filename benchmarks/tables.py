"""Reading a million rows in a fresh process, imports included, and refusing oversized files."""

import gzip
import resource
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import isolated

ROWS = 10**6
TOO_MANY = 101 * 10**6


def _read(path: Path) -> tuple[float, float, str]:
    """CPU seconds, peak megabytes, and the outcome."""
    start = time.process_time()
    from spdebayes.core.errors import InputError
    from spdebayes.io.tables import read_table

    try:
        outcome = f"{len(read_table(path).matrix())} rows"
    except InputError as error:
        outcome = str(error).replace(str(path), "")[:60]
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, outcome


def _ordinary() -> Iterator[tuple[str, str]]:
    x, y = np.arange(ROWS) / 100, np.random.default_rng(0).standard_normal(ROWS).round(6)
    stamps = (np.datetime64("2020-01-01T00:00") + np.arange(ROWS)).astype(str).tolist()

    def text(first: list, second: list) -> str:
        return "x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(first, second, strict=True))

    plain = text(x.tolist(), y.tolist())
    yield "hundred-rows.csv", "\n".join(plain.split("\n", 101)[:101])
    yield "plain.csv", plain
    yield "decimal-commas.csv", plain.replace(",", ";").replace(".", ",")
    yield "missing.csv", text(x.tolist(), ["NA" if value > 2 else value for value in y.tolist()])
    yield "iso-dates.csv", text(stamps, y.tolist())
    yield "day-first.csv", text([f"{s[8:10]}/{s[5:7]}/{s[:4]} {s[11:]}" for s in stamps], y.tolist())


def _write(folder: Path) -> list[Path]:
    import h5py

    for name, text in _ordinary():
        (folder / name).write_text(text)
    block = gzip.compress((folder / "plain.csv").read_bytes(), 1)
    (folder / "too-long.csv.gz").write_bytes(block * (TOO_MANY // ROWS))
    (folder / "too-long-digits.csv.gz").write_bytes(gzip.compress(b"1\n" * TOO_MANY, 1))
    (folder / "too-wide.csv").write_bytes(b"1," * 10**8)
    np.lib.format.open_memmap(folder / "too-long.npy", "w+", float, (TOO_MANY,))
    np.savez_compressed(folder / "too-long.npz", y=np.zeros(TOO_MANY))
    for name in ("too-long.h5", "too-long.nc"):
        with h5py.File(folder / name, "w") as file:
            file.create_dataset("y", (TOO_MANY,), float, chunks=True)
    with (
        zipfile.ZipFile(folder / "too-large.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/worksheets/sheet1.xml", "w", force_zip64=True) as sheet,
    ):
        for _ in range(TOO_MANY // ROWS):
            sheet.write(b"<row><c><v>1.25</v></c></row>" * ROWS)
    return sorted(folder.iterdir())


def main() -> None:
    print("| File | CPU seconds | MB | Outcome |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        # Written in another process, because a child inherits its parent's peak memory.
        for path in isolated(_write, Path(folder)):
            seconds, megabytes, outcome = isolated(_read, path)
            print(f"| {path.name} | {seconds:.2f} | {megabytes:.0f} | {outcome.strip()} |", flush=True)
