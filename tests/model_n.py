"""The reference cases of model N, as specs."""

import json
from pathlib import Path

CASES = ("model_N_small_n", "model_N_large_n", "model_N_three_modes")


def case(name):
    cases = json.loads((Path(__file__).parent / "values/theory_values.json").read_text())
    return next((found["inputs"], found["expected"]) for found in cases if found["name"] == name)


def spec_of(given, seed=0, **sampler):
    model = {key: given[key] for key in ("n", "a", "b", "xbar")}
    model |= {"kind": "logcosh", "prior": given["q"], "truth": given["theta_star"]}
    return {"seed": seed, "model": model, "sampler": sampler}
