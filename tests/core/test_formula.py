import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spdebayes import InputError
from spdebayes.core.formula import evaluate, sequence

K = np.arange(1.0, 6)
LEAVES = st.just(("k", K)) | st.integers(1, 9).map(lambda i: (str(i), np.full(5, float(i))))
OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}


def combined(parts):
    def binary(left, symbol, right):
        with np.errstate(all="ignore"):
            return f"({left[0]}){symbol}({right[0]})", OPERATORS[symbol](left[1], right[1])

    return st.builds(binary, parts, st.sampled_from(list(OPERATORS)), parts) | parts.map(
        lambda part: (f"tanh(-({part[0]}))", np.tanh(-part[1]))
    )


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.recursive(LEAVES, combined, max_leaves=8))
def test_a_formula_gives_numpy_s_values_or_refuses_those_that_are_not_finite(case):
    text, values = case
    if np.isfinite(values).all():
        np.testing.assert_allclose(sequence("prior", text, 5, 10), values, rtol=1e-9, atol=1e-12)
    else:
        with pytest.raises(InputError, match="must be finite"):
            sequence("prior", text, 5, 10)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("kn0129.e+-*/%()[],<=_'j^: sinxp", max_size=14) | st.text(max_size=6))
def test_any_text_gives_finite_values_or_one_line(text):
    try:
        values = sequence("prior", text, 3, 10)
    except InputError as error:
        assert str(error).startswith("prior = ") and "\n" not in str(error)
    else:
        assert values.shape == (3,) and np.isfinite(values).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9**9**9", "gives inf"),
        ("1" + "0" * 400, "gives inf"),
        ("k^2", r"\*\*"),
        ("sqr(k)", "did you mean 'sqrt'"),
        ("x", "unknown name 'x'"),
        ("k.real", "only numbers"),
        ("__import__('os')", "unknown function"),
        ("'a' * 9", "not a real number"),
        ("sin(k, k)", "takes 1"),
        ("k +" * 1000 + "k", "limit of 2000"),
        ("-" * 500 + "k", "limit of 100"),
        ("(" * 900 + "k" + ")" * 900, "not a valid"),
    ],
)
def test_a_bad_formula_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        sequence("prior", text, 3, 10)


def test_formulas_broadcast_and_compare():
    x = np.linspace(0, 1, 7)
    np.testing.assert_allclose(
        evaluate("f", "cos(k*pi*x) * (x < 0.5)", k=K[:, None], x=x),
        np.cos(K[:, None] * np.pi * x) * (x < 0.5),
    )
    assert sequence("prior", 2.5, 2, 1).tolist() == [2.5, 2.5]
    with pytest.raises(InputError, match="2 values for 3 modes"):
        sequence("prior", [1.0, 2.0], 3, 1)
