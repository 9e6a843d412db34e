"""`bounds`: what theory says of a spec, without sampling."""

from msgspec.structs import replace

from spdebayes.analysis.theory.statement import Bounds, theory
from spdebayes.io.spec import Overrides, SpecLike, load_spec
from spdebayes.models import from_spec, refuse_formula
from spdebayes.models.constants import bounds_settings


def bounds(
    spec: SpecLike, delta: float | None = None, *, printed: bool = False, overrides: Overrides = ()
) -> Bounds:
    """Which assumptions hold, the explicit bounds that they give, and the exact values where there are any.

    `delta` defaults to the spec's bounds.delta, or 0.05. `printed` adds (6) as the paper prints it, with
    the spec's bounds.c, or c = 1.
    """
    loaded = load_spec(spec, overrides)
    refuse_formula(loaded.model, "bounds")
    settings = bounds_settings(loaded.bounds, delta)
    if printed and settings.c is None:
        settings = replace(settings, c=1.0)
    problem = from_spec(loaded)
    with problem.blaming(bounds=settings):
        return theory(problem, settings)
