import json
import math

import pytest
from click.testing import CliRunner

import spdebayes
from spdebayes.cli import main

LINEAR = {"kind": "linear", "n": 1000, "prior": "k**-2", "noise": "k**-2", "truth": "k**-2"}
ILL_POSED = LINEAR | {"forward": "1/k", "noise": 1}
LOGCOSH = {"kind": "logcosh", "n": 100, "prior": "k**-2", "b": "k**(-2/3)", "truth": "k**-2"}
QUARTIC = {"kind": "quartic", "n": 1e4, "prior": "k**-4", "a": "k**-2"}
PHASE = QUARTIC | {"kind": "phase-retrieval"}


def bounds(model, **table):
    return spdebayes.bounds({"model": model, "bounds": table})


@pytest.mark.parametrize(
    ("model", "failing", "reason"),
    [
        (LINEAR, "F-H.1", None),
        (LINEAR | {"noise": "k**-2.5"}, "A F-H.1 F-H.2 L.0 L.1", None),
        (LINEAR | {"noise": "k**-3"}, "A C.2 F-H.1 F-H.2 L.0 L.1 L.2", "(C.2) fails"),
        (LINEAR | {"prior": "exp(-k)", "noise": "exp(-k)"}, "F-H.1", None),
        (LINEAR | {"prior": "2**-k", "noise": "4**-k"}, "A C.2 F-H.1 F-H.2 L.0 L.1 L.2", "(C.2) fails"),
        (LINEAR | {"prior": "k**-2*(k<=10)"}, "C.1 L.1 W.1", "(C.1) fails"),
        (ILL_POSED, "C.1 L.1 W.1", "(C.1) fails"),
        (ILL_POSED | {"prior": [1, 0.5]}, "", None),
        (LINEAR | {"potential": {"power": 3}}, "A F-H.1", None),
        (LINEAR | {"potential": {"power": 4}}, "A C.3 F-H.1", "(C.3) fails"),
        (LINEAR | {"potential": {"power": 4}, "truth": 0}, "A F-H.1", None),
        (LINEAR | {"truth": None, "xbar": [1.0]}, "F-H.1", "give model.truth"),
        (LOGCOSH, "F-H.1", None),
        (LOGCOSH | {"b": 1}, "BvM.1 F-H.1", None),
        (QUARTIC, "C.1", None),
        (PHASE, "B C.1", None),
        (PHASE | {"n": 4}, "B C.1 W.4", "(W.4) fails"),
        (PHASE | {"a": "k**-4"}, "A B C.1 W.2 W.4", "(W.2) fails"),
        (PHASE | {"truth": "k**-3"}, "B C.1 W.1", "-theta* fits as well"),
    ],
)
def test_which_assumptions_fail_and_why_there_is_no_bound(model, failing, reason):
    found = bounds(model)
    assert sorted(row.name.strip("()") for row in found.assumptions if row.holds is False) == failing.split()
    if reason is None:
        assert found.reason is None
        assert found.radius.bound > 0
    else:
        assert reason in found.reason
        assert (found.radius.bound, found.moments[0].bound) == (None, None)
    assert "assumptions" in str(found)


def test_the_constants_of_logcosh():
    rows = {row.name: row.constants for row in bounds(LOGCOSH | {"a": 0.5}).assumptions}
    assert (rows["(A)"]["L1"], rows["(C.1)"]["mu"]) == (1.5, 0.5)
    assert rows["(BvM.1)"]["A"] == pytest.approx(4 / math.sqrt(27))


def test_a_users_psi_equal_to_the_models_gives_the_same_bounds():
    own, given = bounds(LINEAR), bounds(LINEAR, psi="r**2")
    assert (own.theorem[:3], given.theorem[:3]) == ("3.1", "3.2")
    assert given.radius.bound == pytest.approx(own.radius.bound)
    assert [row.bound for row in given.moments] == pytest.approx([row.bound for row in own.moments])
    assert "taken on trust" in given.notes[0]


def test_a_users_constants_are_formulas_in_n_and_delta():
    table = {"psi": "r**4", "zeta": "r", "eps": "40*delta/sqrt(n)", "B": 1}
    found = bounds(LINEAR | {"prior": [1, 0.5], "n": 10000}, **table)
    assert found.printed[0].value == pytest.approx(0.18393491332255)
    assert all(row.holds for row in found.assumptions if row.name.startswith("(W"))
    assert "give bounds.eps" in bounds(LINEAR, psi="r**4", zeta="r").reason
    assert "outweighs" in bounds(LINEAR, eps1=2).reason


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"pis": "r"}, "unknown bounds key"),
        ({"psi": "z**2"}, "unknown name 'z'"),
        ({"psi": "-r"}, "negative"),
        ({"mu": -1}, "negative"),
        ({"delta": 1}, "bounds.delta"),
    ],
)
def test_bad_tables_are_refused(table, message):
    with pytest.raises(spdebayes.InputError, match=message):
        bounds(LINEAR, **table)


def test_the_command(tmp_path):
    spec = tmp_path / "spec.toml"
    spec.write_text(spdebayes.init("linear"))
    done = CliRunner().invoke(main, ["bounds", str(spec), "--json", "--printed", "--set", "model.n=100"])
    found, level = json.loads(done.stdout), math.log(20)
    root = math.sqrt(math.pi**2 / 6)
    assert found["printed"][0]["value"] == pytest.approx((2 * root + (1 + 2**0.5) * level**0.5) / 10 + 0.01)
    assert found["radius"]["exact"] < found["radius"]["this_data"]
    assert CliRunner().invoke(main, ["bounds", str(spec), "--delta", "nan"]).exit_code == 2
