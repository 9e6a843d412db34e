import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spdebayes
from spdebayes import InputError
from spdebayes.engine.sampler import SamplerSettings
from spdebayes.io.spec import load_spec

TEXT = 'seed = 2\n[model]\nkind = "linear"\nn = 1e3\nprior = "k**-2"\n[sampler]\nchains = 1e2\n'
MODEL = {"kind": "linear", "n": 100, "modes": 3, "prior": "k**-2", "truth": "k**-2"}
SCALARS = st.sampled_from(
    [True, -1, 0, 1, 3, 0.5, 1e300, 10**30, float("nan"), "", "k", "-k", "spde", "map", "prior", "euler"]
)
VALUES = (
    SCALARS
    | st.lists(SCALARS, max_size=3)
    | st.dictionaries(st.sampled_from(["scale", "power", "x"]), SCALARS, max_size=2)
)
MODEL_KEYS = ("kind", "n", "modes", "prior", "truth", "forward", "noise", "xbar", "potential", "basis")
KEYS = ["seed", "model", "sampler", "output.modes", *(f"model.{key}" for key in MODEL_KEYS)]
KEYS += [f"sampler.{key}" for key in SamplerSettings.__struct_fields__]


@pytest.mark.parametrize(
    "saved", [TEXT.encode(), TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode()]
)
def test_a_spec_reads_the_same_however_it_is_saved(saved, tmp_path):
    (tmp_path / "spec.toml").write_bytes(saved)
    spec = load_spec(
        tmp_path / "spec.toml", ["model.truth=k**-3", "sampler.step = 0.1", 'model.prior="1/k**4"']
    )
    assert (spec.seed, spec.sampler.chains, spec.sampler.step, spec.folder) == (2, 100, 0.1, tmp_path)
    assert spec.model == {"kind": "linear", "n": 1000, "prior": "1/k**4", "truth": "k**-3"}
    assert load_spec(spec.to_dict()).to_dict() == spec.to_dict()


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.sampled_from(["auto", "spde"]), st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2)
)
def test_any_spec_runs_or_gets_one_line(kind, changes):
    try:
        run = spdebayes.run(
            {"model": MODEL, "sampler": {"kind": kind, "chains": 8, "draws": 2}}, overrides=changes
        )
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert run.theta.shape[:2] == (run.chains, run.draws) == run.distance.shape
