import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import spdebayes
from spdebayes.analysis.leave_one_out import leave_one_out
from spdebayes.cli import main
from spdebayes.core.errors import InputError

RNG, N, NOISE = np.random.default_rng(0), 100, 0.5
A, B = RNG.normal(size=(2, N))
TABLE = {"a": A, "b": B, "y": 10 + A + B / 2 + RNG.normal(0, NOISE, N)}


def fit(formula, table=TABLE, **options):
    plain = {"family": "gaussian", "correlated": False, "overrides": {"model.uneven": False}}
    return spdebayes.fit("regression", table, formula=formula, **plain | options)


def exact(*columns, y=TABLE["y"], noise=NOISE):
    """Each row's log density given the others, under a flat prior."""
    matrix = np.column_stack([np.ones(N), *columns])
    hat = matrix @ np.linalg.pinv(matrix)
    left = 1 - np.diag(hat)
    return stats.norm.logpdf((y - hat @ y) / left, scale=noise / np.sqrt(left))


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    formulas = {"small": "y ~ a", "full": "y ~ a + b"}
    return [str(fit(text, noise=NOISE, output=folder / f"{name}.h5").path) for name, text in formulas.items()]


def test_linear_models_get_their_exact_values_with_the_best_first(paths):
    done = CliRunner().invoke(main, ["compare", *paths, "--json"])
    best, other = json.loads(done.stdout)["models"]
    assert done.exit_code == 0 and [other["name"], best["name"]] == paths
    full, gaps = exact(A, B), exact(A) - exact(A, B)
    assert [best["elpd"], best["se"]] == pytest.approx([full.sum(), np.sqrt(N) * full.std()], abs=0.2)
    assert best["difference"] == best["difference_se"] == 0
    expected = [gaps.sum(), np.sqrt(N) * gaps.std()]
    assert [other["difference"], other["difference_se"]] == pytest.approx(expected, abs=0.3)
    np.testing.assert_allclose(leave_one_out(spdebayes.load(paths[1])).pointwise, full, atol=0.05)


def test_a_transformed_response_gets_its_jacobian(paths):
    logs = np.log(TABLE["y"])
    found = spdebayes.compare({"plain": paths[1], "log": fit("log(y) ~ a + b", noise=0.05)})
    (elpd,) = (model.elpd for model in found.models if model.name == "log")
    assert elpd == pytest.approx(np.sum(exact(A, B, y=logs, noise=0.05) - logs), abs=0.3)


def test_runs_of_different_data_are_refused(paths):
    for table, cause in (
        ({name: values[1:] for name, values in TABLE.items()}, "100 and 99 rows"),
        (TABLE | {"y": TABLE["y"][::-1]}, "different observations"),
    ):
        with pytest.raises(InputError, match=cause):
            spdebayes.compare(paths[0], fit("y ~ a", table))
    with pytest.raises(InputError, match="two or more"):
        spdebayes.compare(paths[0])


def test_rows_that_each_have_a_parameter_make_a_comparison_unreliable(paths):
    table = TABLE | {"pair": np.arange(N)}
    overrides = {"model.uneven": False, "model.priors": {"sd_pair": 0.5}}
    found = spdebayes.compare(paths[1], fit("y ~ a + b + (1 | pair)", table, noise=0.1, overrides=overrides))
    assert not found.reliable and "Pareto k" in " ".join(found.reasons)


def test_a_run_that_has_not_converged_makes_a_comparison_unreliable():
    model = {"kind": "regression", "n": 50, "truth": "x", "noise": 0.5, "modes": 8, "prior": "k**-3"}
    short = {"kind": "pcn", "draws": 4, "step": 0.001}
    found = spdebayes.compare(
        [spdebayes.run({"model": model, "sampler": sampler}) for sampler in ({}, short)]
    )
    assert not found.reliable and "has not converged" in found.reasons[0]
