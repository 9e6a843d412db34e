"""How many chains run, and for how many effective samples, where the [sampler] table leaves that open."""

from spdebayes.engine.approximation.quadratic import DENSE
from spdebayes.engine.sampler import SamplerSettings
from spdebayes.engine.target import COSTLY_LANES, LANES, Target

DEFAULT_ESS = 2000
INDEPENDENT_DRAWS = 4000
"""Where draws are exact and independent, and cost next to nothing."""
SPDE_ESS = 1000
BRIEF_ESS = 400
"""The least of any default run, and enough for a study's data set or for a fit that the data reject."""
SD_ERROR = 0.04
"""The standard error of every sd, over that sd, unless the user has chosen the ESS or the length."""
_CHEAP_MOVE, _COSTLY_MOVE = 1.5e5, 1e6
"""In the operations of a latent Gaussian model."""


def _is_vast(target: Target, has_scales: bool = False) -> bool:
    """The verdict is on the worst of these many modes. A value of their function mixes much faster."""
    return (has_scales or bool(target.named)) and target.dimension - len(target.named) > DENSE


def default_chains(target: Target, settings: SamplerSettings) -> int:
    """Two tiles, or more if chains would be long. Never by the thread count, which would change the bits."""
    if target.lanes < LANES:
        return 32 if _is_vast(target) else min(max(32, 4 * target.lanes), 2 * LANES)
    return 2 * LANES * min(32, max(1, int((settings.ess or 0) // 40_000)))


def needed_ess(target: Target, settings: SamplerSettings, groups: int) -> float:
    """The ESS that counts as converged for Metropolis chains: 25 for each group is an R-hat of 1.02."""
    if settings.ess is not None:
        return max(settings.ess, 10 * groups)
    if settings.draws is not None:
        return 25 * groups
    default = BRIEF_ESS if _is_vast(target) else 25 * groups if target.lanes <= COSTLY_LANES else DEFAULT_ESS
    return max(default, settings.least_ess or 0)


def latent_chains(operations: float) -> int:
    """For gradients of so many operations. Chains start close, and each needs a warm-up of its own."""
    return 32 if 2 * operations < _COSTLY_MOVE else 16


def latent_ess(operations: float) -> float:
    """By default, for moves that take so many operations."""
    return (
        DEFAULT_ESS if operations < _CHEAP_MOVE else 2 * BRIEF_ESS if operations < _COSTLY_MOVE else BRIEF_ESS
    )


def least_iterations(target: Target, settings: SamplerSettings) -> int:
    """Before the first review. Cheap chains run long enough to meet whatever is rare."""
    return 100 if settings.ess is None and target.lanes > COSTLY_LANES and not target.named else 10


def expected_draws(target: Target, has_scales: bool, settings: SamplerSettings, chains: int) -> float:
    """About how many independent draws a run makes at most. `has_scales`: hyperparameters join it."""
    asked = max(settings.ess or 0, chains * (settings.draws or 0))
    default = BRIEF_ESS if _is_vast(target, has_scales) else DEFAULT_ESS
    return max(asked or max(default, settings.least_ess or 0), BRIEF_ESS)
