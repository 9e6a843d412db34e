"""The error of a default `fit`, beside mgcv's and kernel density estimates', where the truth is known.

    python -m benchmarks.accuracy [FOLDER] [--reps 50] [--only REGEX] [--processes 1] [--table]

The folder keeps each result, so a run goes on where it stopped. After a change to spdebayes, delete its
ours.jsonl and keep rivals.jsonl. The rivals need KDEpy, and R with mgcv (see `rscript`).
"""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

from benchmarks.accuracy_cases import CASES, Case
from benchmarks.accuracy_methods import Record, ours, rivals
from benchmarks.accuracy_table import judge
from benchmarks.rscript import RSCRIPT

_OURS, _RIVALS = "ours.jsonl", "rivals.jsonl"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_MOST_SECONDS = 25.0


def _read(path: Path, cases: Sequence[Case], replicates: int) -> list[Record]:
    names, lines = set(map(str, cases)), path.read_text().splitlines() if path.exists() else []
    return [r for r in map(json.loads, lines) if r["case"] in names and r["rep"] < replicates]


def _missing(path: Path, cases: Sequence[Case], replicates: int) -> list[tuple[Case, int]]:
    """By replicate first, so that a run which is cut short has some of every case."""
    done = {(record["case"], record["rep"]) for record in _read(path, cases, replicates)}
    return [(case, rep) for rep in range(replicates) for case in cases if (str(case), rep) not in done]


def _append(path: Path, records: Iterable[Record]) -> None:
    with path.open("a") as file:
        file.write("".join(f"{json.dumps(record)}\n" for record in records))


def _warm_up(families: Iterable[str]) -> None:
    """Keep compiling and loading out of the times."""
    for family in families:
        ours(next(case for case in CASES if case.family == family), 0, 0)


def run(folder: Path, cases: Sequence[Case], replicates: int, processes: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    theirs = _missing(folder / _RIVALS, cases, replicates)
    for case in dict(theirs):
        _append(folder / _RIVALS, rivals(case, [rep for own, rep in theirs if own == case]))
    todo = _missing(folder / _OURS, cases, replicates)
    pool = ProcessPoolExecutor(
        processes, get_context("spawn"), _warm_up, ({case.family for case, _ in todo},)
    )
    try:
        fits = [pool.submit(ours, case, rep, _MOST_SECONDS) for case, rep in todo]
        for count, fit in enumerate(as_completed(fits), 1):
            _append(folder / _OURS, [fit.result()])
            if count % len(cases) == 0:
                print(f"{count} of {len(todo)} fits", file=sys.stderr, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)


def main(words: Sequence[str] = ()) -> bool:
    """Whether every target is met."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("accuracy-results"))
    parser.add_argument("--reps", type=int, default=50)
    parser.add_argument("--only", default="", help="a regular expression for names such as gauss-sine-400")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--table", action="store_true", help="judge the results so far, and fit nothing")
    given = parser.parse_args(words)
    cases = [case for case in CASES if re.search(given.only, str(case))]
    if RSCRIPT is None and not (given.folder / _RIVALS).exists():
        print("skipped: it needs R with mgcv")
        return False
    if not given.table:
        with mock.patch.dict(os.environ, _ONE_THREAD):
            run(given.folder, cases, given.reps, given.processes)
    mine, theirs = (_read(given.folder / name, cases, given.reps) for name in (_OURS, _RIVALS))
    if not mine:
        parser.error(f"{given.folder} has no results of a case that matches {given.only!r}")
    return judge(cases, mine, theirs)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
