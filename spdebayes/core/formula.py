"""Formulas from spec files: parsed, checked, and evaluated in floating point on arrays."""

import ast
import operator
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import simpleeval

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.limits import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH

Values: TypeAlias = str | float | list[float]
"""What a spec may give for a sequence or a function: a formula, a number or a list."""

_UNARY = (
    "abs arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh exp exp2 expm1 floor "
    "log log10 log1p log2 sign sin sinc sinh sqrt square tan tanh"
)
_ARITY = dict.fromkeys(_UNARY.split(), 1) | {"minimum": 2, "maximum": 2, "power": 2, "where": 3}
_FUNCTIONS = {name: getattr(np, name) for name in _ARITY}
_CONSTANTS = {"pi": np.float64(np.pi), "e": np.float64(np.e)}
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: lambda a, b: 1.0 * (a < b),
    ast.LtE: lambda a, b: 1.0 * (a <= b),
    ast.Gt: lambda a, b: 1.0 * (a > b),
    ast.GtE: lambda a, b: 1.0 * (a >= b),
    ast.Eq: lambda a, b: 1.0 * (a == b),
    ast.NotEq: lambda a, b: 1.0 * (a != b),
}
_NODES = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Name, ast.Constant, ast.Load, *_OPERATORS)


def _check(node: ast.AST, variables: tuple[str, ...], depth: int = 0) -> None:
    if depth > MAX_FORMULA_DEPTH:
        raise InputError(f"it nests deeper than the limit of {MAX_FORMULA_DEPTH}")
    if isinstance(node, ast.BitXor):
        raise InputError("write powers as **, not ^")
    if not isinstance(node, _NODES):
        raise InputError("only numbers, arithmetic, comparisons and elementary functions are allowed")
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Constant):
        if type(node.value) not in (int, float):
            raise InputError(f"{node.value!r} is not a real number")
        # Floats overflow at once where integers, as in 9**9**9, would grow without end.
        node.value = np.float64(str(node.value))
    elif isinstance(node, ast.Name) and node.id not in (*variables, *_CONSTANTS):
        raise unknown("name", node.id, (*variables, *_CONSTANTS))
    elif isinstance(node, ast.Compare) and len(node.ops) > 1:
        raise InputError("write a < x < b as (a < x) * (x < b)")
    elif isinstance(node, ast.Call):
        name = ast.unparse(children.pop(0))
        if name not in _ARITY:
            raise unknown("function", name, _ARITY)
        if len(children) != _ARITY[name]:
            raise InputError(f"{name} takes {_ARITY[name]} argument(s)")
    for child in children:
        _check(child, variables, depth + 1)


@lru_cache(maxsize=256)
def _parse(text: str, variables: tuple[str, ...]) -> ast.expr:
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(f"it is longer than the limit of {MAX_FORMULA_LENGTH} characters")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError("it is not a valid expression") from None
    _check(tree, variables)
    return tree


def evaluate(key: str, formula: str | float, *, finite: bool = True, **variables: Array | float) -> Array:
    """The formula's values, broadcast over its variables. `key` names the formula in errors."""
    names = {name: np.asarray(value, dtype=float) for name, value in variables.items()}
    text = str(formula)
    shown = f"{key} = {text if len(text) <= 60 else text[:57] + '...'!r}"
    result: Any = formula
    if isinstance(formula, str):
        try:
            tree = _parse(formula, tuple(names))
        except InputError as error:
            raise InputError(f"{shown}: {error}") from None
        with np.errstate(all="ignore"):
            result = simpleeval.SimpleEval(_OPERATORS, _FUNCTIONS, _CONSTANTS | names).eval(text, tree)
    values = np.empty(np.broadcast_shapes(*(value.shape for value in names.values())))
    values[...] = result
    if finite and not np.isfinite(values).all():
        bad = np.flatnonzero(~np.isfinite(values))[0]
        at = ", ".join(
            f"{name} = {np.broadcast_to(v, values.shape).flat[bad]:g}" for name, v in names.items()
        )
        raise InputError(f"{shown} gives {values.flat[bad]}{at and ' at '}{at}; it must be finite")
    return values


def sequence(key: str, values: Values, modes: int, n: float) -> Array:
    """The first `modes` terms of a sequence in k = 1, 2, ..., which may depend on n."""
    if not isinstance(values, list):
        return evaluate(key, values, k=np.arange(1.0, modes + 1), n=n)
    if len(values) != modes:
        raise InputError(f"{key} lists {len(values)} values for {modes} modes; give one value a mode")
    return np.array(values, dtype=float)
