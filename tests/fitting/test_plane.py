"""Points and densities in the plane: clumps, empty corners, resolution, and a whole fit on a polygon."""

import numpy as np
import pytest

import spdebayes
from spdebayes.fitting.clumps import multiplicity
from spdebayes.fitting.empty_parts import empty_share
from spdebayes.fitting.recipes import RECIPES
from spdebayes.io.spec import load_spec
from spdebayes.models.function_data import Data
from tests.commands import invoke

SHAPES = {
    "disc": (lambda x, y: np.hypot(x - 0.5, y - 0.5) < 0.5, 1 - np.pi / 4),
    "triangle": (lambda x, y: x + y < 1, 0.5),
    "ell": (lambda x, y: np.minimum(x, y) < 0.5, 0.25),
}


def scattered(shape, rows):
    x = np.random.default_rng(0).random((rows, 2))
    return x[SHAPES[shape][0](*x.T)]


def prepared(kind, **options):
    recipe = RECIPES[kind](kind, options)
    return recipe.prepare(load_spec({"model": {"kind": kind} | recipe.model(None)}), None, lambda: None)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_outline_is_noticed_and_the_empty_share_is_about_right(shape):
    assert empty_share(scattered(shape, 3000)) == pytest.approx(SHAPES[shape][1], abs=0.05)


def test_points_that_fill_a_rectangle_or_thin_out_seldom_suggest_an_outline_or_clumps():
    rng = np.random.default_rng(0)
    patterns = [draw((n, 2)) for draw in (rng.random, rng.standard_normal) for n in (50, 300, 2000) * 8]
    patterns += [x.round(digits) for x in patterns[:6] for digits in (1, 2)]
    assert sum(empty_share(x) > 0 for x in patterns) <= 3
    assert not any(multiplicity(Data(x)) for x in patterns)


def test_only_a_fit_without_a_window_speaks_of_empty_corners():
    x = scattered("triangle", 600)
    assert any("--window FILE" in note for note in prepared("density", x=x, length=0.3).notes)
    assert not prepared("density", x=x, length=0.3, window=[[0, 1], [0, 1]]).notes


@pytest.mark.parametrize("jitter", [0, 1e-6, 1e-3])
@pytest.mark.parametrize(("clumps", "size"), [(30, 2), (300, 2), (20, 6)])
def test_the_multiplicity_is_the_mean_size_of_a_points_clump(clumps, size, jitter):
    rng, sizes = np.random.default_rng(0), np.where(np.arange(300) < clumps, size, 1)
    x = np.repeat(rng.random((300, 2)), sizes, axis=0) + jitter * rng.standard_normal((sizes.sum(), 2))
    assert multiplicity(Data(x)) == pytest.approx(sizes @ sizes / sizes.sum(), rel=0.1)


@pytest.mark.parametrize("kind", ["points", "density"])
@pytest.mark.parametrize("copies", [0, 30, 300])
def test_an_even_pattern_gets_few_modes_with_or_without_copies(kind, copies):
    x = np.random.default_rng(1).random((300, 2))
    ready = prepared(kind, x=np.vstack([x, x[:copies]]))
    assert ready.problem.basis.modes < 1000 and ready.problem.settings.rounding is None
    assert any("coincide" in note for note in ready.notes) == bool(copies)


def test_a_polygon_is_for_patterns_alone():
    with pytest.raises(spdebayes.InputError, match="a window for points or density"):
        spdebayes.fit("counts", x=np.eye(4)[:, :2], y=np.ones(4), window="plot.csv")


def test_a_run_on_a_polygon_has_the_right_level_and_needs_no_file_afterwards(tmp_path):
    x, run, corners = scattered("ell", 800), tmp_path / "run.h5", tmp_path / "plot.csv"
    np.savetxt(table := tmp_path / "trees.csv", x, delimiter=",", header="e,n", comments="")
    corners.write_text("e,n\n0,0\n0,1\n0.5,1\n0.5,0.5\n1,0.5\n1,0\n")
    fixed = "--length", 0.5, "--amplitude", 0.3, "--set", "model.modes=40"
    result = invoke("fit", "points", table, "--x", "e", "--x", "n", "--window", corners, "-o", run, *fixed)
    assert result.exit_code == 0 and "--window" not in result.output
    corners.unlink()
    band = spdebayes.predict(run).band
    assert np.minimum(*band.x.T).max() <= 0.5 + 1e-9
    # The total is known to 1 / sqrt(n) of itself, and its posterior mean to far better.
    assert band.mean.mean() * 0.75 == pytest.approx(len(x), rel=0.5 / np.sqrt(len(x)))
    maps = spdebayes.plots.curve(spdebayes.load(run))
    assert maps.axes[0].collections[0].get_clip_path() is not None
