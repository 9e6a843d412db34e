"""Whether the keys of a formula model go together."""

from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.formula.syntax import parse, quoted
from spdebayes.models.function_data import Data, listed_columns
from spdebayes.models.function_settings import box
from spdebayes.models.likelihoods import likelihood_class
from spdebayes.models.priors.terms import require_inside

_OWN_KEYS = ("weights", "exposure", "trials", "rounding")
SHAPE_KEYS = ("noise", "memory", "dispersion", "df")
"""Those that only some likelihoods have."""


def one_smooth(x: object, y: str | int | None) -> str:
    """The formula that `--x` and `--y` stand for."""
    return f"{'' if y is None else quoted(y)} ~ s({', '.join(map(quoted, listed_columns(x)))})".lstrip()


def checked(settings: FormulaSettings, only: str | int) -> FormulaSettings:
    """The settings with a formula, which x and y may have stood for. Without x, its column is `only`."""
    likelihood = likelihood_class(settings.kind, settings.family)
    keys = likelihood.SETTINGS.__struct_fields__
    if settings.formula is None:
        x = only if settings.x is None else settings.x
        if len(listed_columns(x)) not in (1, 2):
            raise InputError(
                f"model.x names {len(listed_columns(x))} columns; a smooth has one or two, and a formula more"
            )
        written = one_smooth(x, (settings.y or "y") if "y" in keys else None)
        settings = replace(settings, x=x, formula=written, shorthand=True)
    formula = parse(settings.formula or "")
    if "y" in keys and formula.response is None:
        raise InputError(f"the formula {settings.formula!r} has no response; name its column before the ~")
    if "y" not in keys and (formula.response or not formula.is_one_smooth or len(formula.uses) > 1):
        raise InputError(
            f"the kind {settings.kind!r} has no response, and so takes no formula; name its column as x"
        )
    for key in _OWN_KEYS:
        if getattr(settings, key) is not None and key not in keys:
            raise InputError(f"model.{key} has no part in the kind {settings.kind!r}; remove it")
    for key in SHAPE_KEYS:
        if getattr(settings, key) is not None and key not in likelihood.HYPERPARAMETERS:
            raise InputError(
                f"model.{key} has no part in this likelihood; remove it, or choose another family"
            )
    if settings.uneven and not likelihood.SHAPES:
        raise InputError("model.uneven needs a family with a noise or a dispersion; choose one, or remove it")
    if settings.order not in (None, *(variable.column for variable, _ in formula.uses)):
        raise InputError(f"model.order is {settings.order!r}, which is no column of the formula")
    if settings.window is not None and not formula.is_one_smooth:
        raise InputError("a window is for one smooth, as x gives it; remove it")
    return settings


def given_window(settings: FormulaSettings, data: Data) -> Array | None:
    """(dimension, 2), if the settings have one. It holds the data."""
    if settings.window is None:
        return None
    window = box("window", settings.window, data.x.shape[1])
    require_inside(data.x, window, "window")
    return window
