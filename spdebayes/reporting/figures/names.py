"""Labels in the data's own units, which are known by the names of their columns."""

from typing import Any

from spdebayes.analysis.bands import Band
from spdebayes.analysis.goodness import TableProblem, has_terms
from spdebayes.analysis.run import Run


def column_name(key: str | int | None, default: str) -> str:
    """A column is given by its name, by its position, or not at all."""
    return default if key is None else key if isinstance(key, str) else f"column {key}"


def argument_names(run: Run, dimension: int = 1) -> list[str]:
    return _names(run.spec.model.get("x"), dimension)


def term_names(run: Run, band: Band) -> list[str]:
    """The arguments of the term f1, f2, ... of a sum."""
    return _names(run.spec.model["terms"][int(band.name.removeprefix("f")) - 1].get("x"), band.x.ndim)


def _names(given: Any, dimension: int) -> list[str]:
    keys = given if isinstance(given, list) else [given] * dimension
    return list(map(column_name, keys, ["x"] if dimension == 1 else ["x₁", "x₂"]))


def time_name(run: Run, unit: bool = True) -> str:
    """A diffusion's time column. Dates are counted in days."""
    is_days = unit and run.problem().time_is_date
    return "day" if is_days else column_name(run.spec.model.get("time"), "time")


def in_time_units(run: Run, words: str) -> str:
    return words if run.spec.model.get("time") is None else f"{words} ({time_name(run)})"


def response_name(run: Run) -> str:
    return column_name(run.spec.model.get("y"), "y")


def scale_name(run: Run) -> str:
    """The scale on which the terms of a formula add up."""
    problem, y = run.problem(), response_name(run)
    assert isinstance(problem, TableProblem)
    if problem.likelihood.LINK == "identity":
        return f"effect on {y}"
    if problem.likelihood.LINK == "logit":
        return f"effect on log odds of {y}"
    return f"effect on log {problem.likelihood.CURVE}" + f" of {y}" * (problem.data.y is not None)


def value_name(run: Run, band: Band) -> str:
    """What the curve measures, in the names of the data's columns."""
    model = run.spec.model
    x = " × ".join(argument_names(run, band.x.ndim))
    y, exposure = response_name(run), model.get("exposure")
    time = time_name(run)
    return {
        "mean": y,
        "probability": f"probability of {y}",
        "rate": f"mean of {y}" if exposure is None else f"{y} per unit of {column_name(exposure, '')}",
        "intensity": "events per day" if model.get("dates") else f"points per unit of {x}",
        "drift": f"drift ({x} / {time})",
        "sigma": f"σ ({x} / √{time})",
        "diffusivity": f"diffusivity ({x}² / {time})",
        "free_energy": "free energy (kT)",
        "theta": "θ",
    }.get(band.name, band.name)


def hyperparameter_name(run: Run, name: str) -> str:
    model, words = run.spec.model, name.replace("_", " ")
    if has_terms(run):  # the names then hold those of columns, and a length may be of a function of one
        words = name
    elif name == "length" and isinstance(model.get("x"), str):
        return f"{words} ({'days' if model.get('dates') else model['x']})"
    is_in_units_of_y = name in ("amplitude", "noise") and model.get("noise") is not None
    if is_in_units_of_y and isinstance(model.get("y"), str):
        return f"{words} ({model['y']})"
    return words
