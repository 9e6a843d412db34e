import pytest

import spdebayes
from spdebayes.core.errors import InputError
from spdebayes.fitting.recipes import FunctionRecipe


def test_family_only_sets_its_key():
    recipe = FunctionRecipe("regression", {"x": "a", "y": "b", "family": "gamma", "noise": None})
    assert recipe.model("data.csv") == {"data": "data.csv", "x": "a", "y": "b", "family": "gamma"}


@pytest.mark.parametrize(
    ("kind", "typed", "meant"), [("regression", "levle", "level"), ("diffusion", "perod", "period")]
)
def test_a_misspelt_option_is_corrected(kind, typed, meant):
    with pytest.raises(InputError, match=meant):
        spdebayes.fit(kind, "data.csv", **{typed: 1})
