"""The language of formulas, such as `y ~ s(a) + log(b) + group + (1 | id)`. It is parsed, never evaluated."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import TypeAlias

import numpy as np

from spdebayes.core.errors import InputError, unknown

FUNCTIONS = {name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")}
_WORD = re.compile(r"`([^`]+)`|(?<![\w.])((?:[^\W\d]|\.(?!\d))[\w.]*)")
_PLAIN = re.compile(r"[^\W\d][\w.]*")
_OPERATORS = {"**": "^", "||": " & ", ":": "**"}
"""Python's spelling of those that it lacks, which has to bind as tightly as they do."""
_BETWEEN_WORDS = re.compile(r"(?:[-+*/:|^()~,=\s]|(?>[0-9.]+(?:[eE][-+]?[0-9]+)?))*")
_LONGEST, _MOST_TERMS = 10_000, 200


def quoted(column: str | int) -> str:
    """A column's name or position, as a formula writes it."""
    name = str(column)
    if "`" in name:
        raise InputError(f"the column {name!r} has a backtick in its name; give its position instead")
    return name if _PLAIN.fullmatch(name) else f"`{name}`"


@dataclass(frozen=True)
class Variable:
    """A column, perhaps through one of `FUNCTIONS`, as a power, or as a factor."""

    column: str
    function: str | None = None
    power: float = 1.0

    def __str__(self) -> str:
        if self.function == "I":
            return f"I({self.column}^{self.power:g})"
        return self.column if self.function in (None, "factor") else f"{self.function}({self.column})"


Product: TypeAlias = tuple[Variable, ...]
"""A linear term: one variable, or the interaction of several."""


def label_of(product: Product) -> str:
    return ":".join(map(str, product))


@dataclass(frozen=True)
class Smooth:
    variables: tuple[Variable, ...]
    by: Variable | None = None
    period: float | None = None

    def __str__(self) -> str:
        options = [f"by={self.by}"] * bool(self.by) + [f"period={self.period or 0:g}"] * bool(self.period)
        return f"s({', '.join([*map(str, self.variables), *options])})"


@dataclass(frozen=True)
class Group:
    """Effects that differ from one level of a factor to the next."""

    effects: tuple[Variable | None, ...]
    """None is the intercept."""
    factor: Product
    is_correlated: bool = True

    def __str__(self) -> str:
        slopes = [str(effect) for effect in self.effects if effect]
        left = " + ".join(["0"] * (None not in self.effects) + slopes) or "1"
        return f"({left} {'|' if self.is_correlated else '||'} {label_of(self.factor)})"


@dataclass(frozen=True)
class Formula:
    response: Variable | None
    linear: tuple[Product, ...]
    smooths: tuple[Smooth, ...]
    groups: tuple[Group, ...]
    offsets: tuple[Variable, ...]
    uses: tuple[tuple[Variable, bool | None], ...]
    """Each variable of the right side in order, and whether it must be a factor. None: its column decides."""

    @property
    def is_one_smooth(self) -> bool:
        """Whether `--x` could have said the same."""
        if self.linear or self.groups or self.offsets or len(self.smooths) != 1:
            return False
        smooth = self.smooths[0]
        return not (smooth.by or smooth.period or any(variable.function for variable in smooth.variables))


class _Parser:
    """Names are swapped for placeholders, so that Python's own grammar can read the rest."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words: list[str] = []
        self.uses: list[tuple[Variable, bool | None]] = []
        code = _WORD.sub(self._placeholder, text)
        for operator, spelling in _OPERATORS.items():
            code = code.replace(operator, spelling)
        if code.count("~") != 1:
            raise self.error("it needs one ~ between the response and the terms, as in y ~ s(x) + group")
        try:
            if not _BETWEEN_WORDS.fullmatch(_WORD.sub(" ", text)):
                raise ValueError
            sides = [" ".join(side.split()) for side in code.split("~")]
            self.left, self.right = (ast.parse(side, mode="eval").body if side else None for side in sides)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            hint = "join terms with +, close each bracket, and put a name with spaces or signs in `backticks`"
            raise self.error(f"it cannot be read; {hint}") from None

    def _placeholder(self, match: re.Match[str]) -> str:
        self.words.append(match[1] or match[2])
        return f" _{len(self.words) - 1} "

    def error(self, cause: str) -> InputError:
        return InputError(f"the formula {self.text[:200]!r}: {cause}")

    def word(self, placeholder: str | None) -> str:
        return self.words[int(placeholder[1:])] if placeholder else ""

    def shown(self, node: ast.AST) -> str:
        text = re.sub(r"\b_\d+", lambda match: self.word(match[0]), ast.unparse(node))
        return text.replace(" ** ", ":").replace(" ^ ", "^").replace(" & ", " || ")

    def called(self, node: ast.AST) -> str:
        return (
            self.word(node.func.id) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""
        )

    def number(self, node: ast.AST, what: str) -> float:
        try:
            return float(ast.literal_eval(node))
        except (ValueError, TypeError, OverflowError):
            raise self.error(f"{what} must be a number, not {self.shown(node)}") from None

    def variable(self, node: ast.AST) -> Variable:
        match node, self.called(node):
            case ast.Name(id=name), _ if self.word(name) != ".":
                return Variable(self.word(name))
            case ast.Call(args=[ast.BinOp(ast.Name(id=name), ast.BitXor(), power)], keywords=[]), "I":
                return Variable(self.word(name), "I", self.number(power, "a power"))
            case ast.Call(args=[ast.Name(id=name)], keywords=[]), "factor" | "as.factor" | "C":
                return Variable(self.word(name), "factor")
            case ast.Call(args=[ast.Name(id=name)], keywords=[]), function if function in FUNCTIONS:
                return Variable(self.word(name), function)
            case ast.Call(), function if function not in (*FUNCTIONS, "I", "factor", "s", "offset", ""):
                raise self.error(
                    str(unknown("function", function, ["s", "offset", "factor", "I", *FUNCTIONS]))
                )
        raise self.error(
            f"{self.shown(node)} is no column, nor a function of one such as log(a) or I(a^2); add it to the "
            "table as a column, or put a name with spaces or signs in `backticks`"
        )

    def use(self, node: ast.AST, is_factor: bool | None) -> Variable:
        variable = self.variable(node)
        needed = variable.function == "factor" if variable.function else is_factor
        if is_factor not in (None, needed):
            raise self.error(
                f"{self.shown(node)} stands where a {'factor' if is_factor else 'number'} is needed"
            )
        self.uses.append((variable, needed))
        return variable

    def products(self, node: ast.AST, is_factor: bool | None = None) -> list[Product]:
        """a*b is a + b + a:b, and a/b is a + a:b."""
        if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult | ast.Pow | ast.Div)):
            return [(self.use(node, is_factor),)]
        left, right = self.products(node.left, is_factor), self.products(node.right, is_factor)
        if len(left) * len(right) > _MOST_TERMS:
            raise self.error(f"it has more than {_MOST_TERMS} terms")
        outer = [tuple(chain(*left))] if isinstance(node.op, ast.Div) else left
        crossed = [tuple(dict.fromkeys(a + b)) for a in outer for b in right]
        parts = {ast.Add: left + right, ast.Mult: left + right + crossed, ast.Div: left + crossed}
        return parts.get(type(node.op), crossed)

    def smooth(self, node: ast.Call) -> Smooth:
        options = {self.word(keyword.arg): keyword.value for keyword in node.keywords}
        for name in options.keys() - {"by", "period"}:
            raise self.error(
                f"s() takes by and period, not {name}; the basis and its size are chosen for you"
            )
        variables = tuple(self.use(argument, False) for argument in node.args)
        if len(set(variables)) != len(variables) or len(variables) not in (1, 2):
            raise self.error(f"{self.shown(node)} needs one column, or two different ones")
        period = self.number(options["period"], "period") if "period" in options else None
        if period is not None and not (0 < period < np.inf and len(variables) == 1):
            raise self.error(f"{self.shown(node)} needs one column and a positive period")
        return Smooth(variables, self.use(options["by"], None) if "by" in options else None, period)

    def groups(self, node: ast.BinOp) -> list[Group]:
        parts = list(_summands(node.left))
        constants = {part.value for part in parts if isinstance(part, ast.Constant)}
        slopes = [self.use(part, False) for part in parts if not isinstance(part, ast.Constant)]
        effects = tuple(dict.fromkeys([None] * (0 not in constants) + slopes))
        if not effects or constants - {0, 1}:
            raise self.error(f"({self.shown(node)}) needs 1, or columns, before the bar")
        is_correlated = isinstance(node.op, ast.BitOr)
        return [Group(effects, factor, is_correlated) for factor in self.products(node.right, True)]


def _summands(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        yield from _summands(node.left)
        yield from _summands(node.right)
    else:
        yield node


@lru_cache(maxsize=64)
def parse(text: str) -> Formula:
    if len(text) > _LONGEST or sum(map(text.count, "+-*/:|^(")) > _MOST_TERMS:
        raise InputError(
            f"the formula is longer than the limit of {_LONGEST:,} characters or {_MOST_TERMS} operators"
        )
    parser = _Parser(text)
    if parser.right is None:
        raise parser.error("it has no terms after the ~")
    linear, smooths, groups, offsets = list[Product](), list[Smooth](), list[Group](), list[Variable]()
    for node in _summands(parser.right):
        match node, parser.called(node):
            case ast.Call() as call, "s":
                smooths.append(parser.smooth(call))
            case ast.Call(args=[argument], keywords=[]), "offset":
                offsets.append(parser.use(argument, False))
            case ast.BinOp(op=ast.BitOr() | ast.BitAnd()) as bar, _:
                groups += parser.groups(bar)
            case ast.Constant(value=1), _:
                pass
            case ast.Constant(value=0) | ast.BinOp(op=ast.Sub(), right=ast.Constant()), _:
                raise parser.error("every model has an intercept; remove the 0 or the -1")
            case _:
                linear += parser.products(node)
    if not parser.uses:
        raise parser.error("it names no column after the ~")
    distinct = {frozenset(product): product for product in reversed(linear)}
    return Formula(
        None if parser.left is None else parser.variable(parser.left),
        tuple(dict.fromkeys(distinct[frozenset(product)] for product in linear)),
        *(tuple(dict.fromkeys(terms)) for terms in (smooths, groups, offsets, parser.uses)),  # type: ignore[arg-type]
    )
