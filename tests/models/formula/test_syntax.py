import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spdebayes.core.errors import InputError
from spdebayes.models.formula.syntax import label_of, parse, quoted

PIECES = [
    "a",
    "b",
    "s(",
    "log(",
    "I(",
    "offset(",
    "factor(",
    "by=",
    "period=",
    "`",
    "||",
    "**",
    "0",
    "1",
    "2.5",
]
PIECES += [*"()+-*/:^|,.= ~'[]_"]


def terms(text):
    formula = parse(text)
    offsets = [f"offset({variable})" for variable in formula.offsets]
    return [*map(label_of, formula.linear), *map(str, formula.smooths + formula.groups), *offsets]


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("1 + a + a", ["a"]),
        ("a*b", ["a", "b", "a:b"]),
        ("a:b + b:a", ["a:b"]),
        ("a/b/c", ["a", "a:b", "a:b:c"]),
        ("(a + b):c", ["a:c", "b:c"]),
        ("a*b:c", ["a", "b:c", "a:b:c"]),
        ("log(a) + I(b^2) + offset(log(n))", ["log(a)", "I(b^2)", "offset(log(n))"]),
        ("Sepal.Length + `net pay (£)` + class + größe", ["Sepal.Length", "net pay (£)", "class", "größe"]),
        ("s + s(s) + s(a, b, by=g) + s(t, period=12)", ["s", "s(s)", "s(a, b, by=g)", "s(t, period=12)"]),
        ("(1 | a/b)", ["(1 | a)", "(1 | a:b)"]),
        ("(1 + t | id) + (0 + u | id) + (v || id)", ["(t | id)", "(0 + u | id)", "(v || id)"]),
    ],
)
def test_terms_are_those_of_r(right, expected):
    assert terms(f"y ~ {right}") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y + a", "one ~"),
        ("y ~", "no terms"),
        ("y ~ 1", "no column"),
        ("y ~ s(a", "bracket"),
        ("y ~ net pay", "backticks"),
        ("y ~ a - 1", "intercept"),
        ("y ~ lg(a)", "function"),
        ("y ~ log(a + b)", "nor a function of one"),
        ("y ~ s(a, k=10)", "by and period"),
        ("y ~ s(a, a)", "two different"),
        ("y ~ s(a, period=-1)", "positive period"),
        ("y ~ s(a, period=b)", "number"),
        ("y ~ s(factor(a))", "number is needed"),
        ("y ~ (0 | id)", "before the bar"),
        ("y ~ " + "*".join("abcdefghijk"), "terms"),
    ],
)
def test_an_error_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


@pytest.mark.parametrize(
    "right",
    ["a" + ":a" * 1500, "-" * 900 + "a", "℘", "1.._7"],
    ids=["long product", "many signs", "symbol", "attribute"],
)
def test_odd_text_raises_only_input_errors(right):
    with contextlib.suppress(InputError):
        parse(f"y ~ {right}")


@settings(max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=12))
def test_any_text_raises_only_input_errors(right):
    with contextlib.suppress(InputError):
        parse(f"y ~ {right}")


@settings(deadline=None)
@given(
    st.text(st.characters(exclude_characters="`"), min_size=1, max_size=8).filter(lambda name: name != ".")
)
def test_any_name_can_be_quoted(name):
    assert parse(f"y ~ s({quoted(name)})").smooths[0].variables[0].column == name
