"""What PLUMED and GROMACS say in a file's comments.

Each function takes the comments by line and the lines of the rows. It returns the table, and the lines used.
"""

import re
from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import evaluate
from spdebayes.io.tables.columns import Table


def plumed(table: Table, comments: dict[int, str], numbers: Array) -> tuple[Table, list[int]]:
    """Names from `#! FIELDS`, and the ranges of angles from `#! SET`."""
    used = [number for number, line in comments.items() if line.startswith("#!")]
    text = "\n".join(comments[number] for number in used)
    if not (fields := {tuple(line.split()) for line in re.findall(r"#! *FIELDS (.*)", text)}):
        return table, []
    if len(names := fields.pop()) != len(table.names) or fields:
        raise InputError(
            f"{table.name}: its '#! FIELDS' lines do not all name its {len(table.names)} columns; "
            "split the file where they change"
        )
    ends = dict(re.findall(r"#! *SET +(\S+) +(.+)", text))

    def end(key: str) -> float:
        formula = re.sub(r"(?<=[\d.])pi", "*pi", ends[key].lower())
        return float(evaluate(f"{table.name}: #! SET {key}", formula))

    angles = [name for name in names if f"min_{name}" in ends and f"max_{name}" in ends]
    periods = {name: (end(f"min_{name}"), end(f"max_{name}")) for name in angles}
    return replace(table, names=list(names), periods=periods), used


def gromacs(table: Table, comments: dict[int, str], numbers: Array) -> tuple[Table, list[int]]:
    """Names from the axis labels and legends. Data sets, each ended by `&`, get columns of their own."""
    used = [number for number, line in comments.items() if line.startswith("@") or line == "&"]
    text = "\n".join(comments[number] for number in used)
    labels = re.findall(r'^@ *(\w+) +(?:label|legend) +"(.*)"', text, re.MULTILINE)
    ends = np.searchsorted(numbers, [number for number in used if comments[number] == "&"])
    bounds = np.unique([0, *ends, table.rows])
    sets, each = list(map(slice, bounds[:-1], bounds[1:])), len(table.names) - 1
    if not each or not (labels or len(sets) > 1):
        return table, []
    if labels:
        used += [number for number in comments if number < used[0]]  # the banner that GROMACS always writes
    given, titles = dict(labels), [title for key, title in labels if key == "yaxis"]
    # In a set with error bars, a legend names only the first of its columns.
    step = each if re.search(r"@ *type +xyd", text, re.IGNORECASE) else 1
    titles = titles if len(titles) * step == len(sets) * each else [""] * len(sets) * each
    names = [given.get("xaxis", table.names[0])]
    for index in range(len(sets) * each):
        names.append("" if index % step else given.get(f"s{index // step}", titles[index // step]))
    if len(sets) == 1:
        return replace(table, names=names), used
    is_shared = all(np.array_equal(table.raw(0)[rows], table.raw(0)[sets[0]]) for rows in sets)

    def raw(index: int) -> Array:
        if index == 0:
            return table.raw(0)[sets[0]] if is_shared else table.raw(0)
        rows, values = sets[(index - 1) // each], table.raw(1 + (index - 1) % each)
        padded = np.full_like(values, np.nan)
        padded[rows] = values[rows]
        return values[rows] if is_shared else padded

    table.notes.append(f"{table.name} holds {len(sets)} data sets, each in columns of its own")
    return replace(table, names=names, rows=len(raw(0)), raw=raw, aliases=()), used
