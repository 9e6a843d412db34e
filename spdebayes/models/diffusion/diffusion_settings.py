"""The [model] table of a diffusion."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from spdebayes.core.errors import InputError
from spdebayes.core.formula import Values
from spdebayes.core.limits import MAX_ROWS
from spdebayes.core.settings import Positive, Settings

MAX_MODES = 256
MAX_SPLINES = 4096
FEWEST_TRANSITIONS = 10

Ends = Annotated[list[float], Meta(min_length=2, max_length=2)]

TEMPLATE = """
[model]
kind = "diffusion"   # dX = drift(X) dt + sigma(X) dW, seen at discrete times
n = 10000            # transitions, simulated from these two formulas
sigma = "1 + 0.3*sin(2*pi*x)"
drift = "-300*(x - 0.2)*(x - 0.5)*(x - 0.8)"
dt = 0.02            # the time from one observation to the next
walls = [0, 1]       # where the path is reflected; for an angle give `period` instead
# data = "series.csv"  # in place of n, sigma and drift: a table, or a list of them,
# x = "position"       # its column of values,
# time = "t"           # and its column of times, or else dt
# lag = 1              # use every lag-th observation
# prior = "cosine"     # or "wavelet": the uniform wavelet series of Nickl and Soehl
# smoothness = 2       # of sigma; the invariant density has one derivative more
"""


class DiffusionSettings(Settings, frozen=True, kw_only=True):
    kind: str

    data: Any = None
    x: str | int | None = None
    time: str | int | None = None
    group: str | int | None = None
    missing: str | float | list[str | float] | None = None
    dt: Positive | None = None
    lag: Annotated[int, Meta(ge=1, le=MAX_ROWS)] = 1
    walls: Ends | None = None
    period: Positive | None = None

    n: Annotated[int, Meta(ge=FEWEST_TRANSITIONS, le=MAX_ROWS)] | None = None
    sigma: str | float | None = None
    drift: str | float | None = None
    truth: Literal["prior"] | list[float] | None = None
    start: float | None = None

    known_sigma: str | float | None = None
    prior: Literal["cosine", "wavelet"] = "cosine"
    smoothness: Annotated[float, Meta(ge=1, le=4)] = 2.0
    modes: Annotated[int, Meta(ge=1, le=MAX_MODES)] | None = None
    sigma_scale: Positive | None = None
    density_scale: Positive | None = None
    sigma_prior: Values | None = None
    density_prior: Values | None = None
    bound: Positive | None = None
    order: Annotated[int, Meta(ge=6, le=20)] | None = None
    levels: Annotated[int, Meta(ge=1, le=4)] | None = None
    support: Ends | None = None

    splines: Annotated[int, Meta(ge=16, le=MAX_SPLINES)] | None = None


_TABLE = ("x", "time", "group", "missing")
_SIMULATION = ("n", "sigma", "drift", "truth", "start")
_COSINE = ("modes", "sigma_scale", "density_scale", "sigma_prior", "density_prior")
_WAVELET = ("bound", "order", "levels", "support")


def check(settings: DiffusionSettings) -> None:
    """Refuse keys that contradict one another, or that would be ignored."""

    def refuse(keys: tuple[str, ...], reason: str) -> None:
        for key in keys:
            if getattr(settings, key) is not None:
                raise InputError(f"model.{key} {reason}")

    if settings.data is None:
        refuse(_TABLE, "describes a table, and model.data names none")
        if settings.truth is not None:
            refuse(("sigma", "drift"), "and model.truth both give the truth; keep one")
        elif settings.drift is None or (settings.sigma is None and settings.known_sigma is None):
            raise InputError("give model.data, or model.sigma and model.drift to simulate from")
        if settings.n is None or settings.dt is None:
            raise InputError("a simulation needs model.n, its number of steps, and model.dt, their length")
    else:
        refuse(_SIMULATION, "is for simulations, and model.data is given; remove one of them")
        if settings.time is not None and settings.dt is not None:
            raise InputError("give the times with --time or their spacing with --dt, not both")
    refuse(
        _COSINE if settings.prior == "wavelet" else _WAVELET, f"does not apply to the {settings.prior} prior"
    )
    if settings.known_sigma is not None:
        refuse(("sigma_scale", "sigma_prior"), "does not apply when model.known_sigma is given")
    if settings.walls is not None and settings.period is not None:
        raise InputError("an angle has no walls; give --period or --walls, not both")
    if settings.walls is not None and not settings.walls[0] < settings.walls[1]:
        raise InputError(f"the walls are {settings.walls}; give the lower one first")
    if settings.support is not None and not 0 <= settings.support[0] < settings.support[1] <= 1:
        raise InputError(f"model.support is {settings.support}; give two rising shares of the interval")
