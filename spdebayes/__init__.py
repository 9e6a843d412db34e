"""Bayesian inference over functions. Public names load on first use, so that importing is instant."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_PUBLIC = {
    "InputError": "core.errors",
    "UnreliableError": "core.errors",
    "Field": "models.user.field",
    "Model": "models.user",
    "analyze": "workflows.analyze",
    "bounds": "workflows.bounds",
    "compare": "workflows.compare",
    "demo": "workflows.demo",
    "fit": "workflows.fit",
    "init": "workflows.init",
    "laplace": "workflows.laplace",
    "load": "workflows.load",
    "predict": "workflows.predict",
    "report": "workflows.report",
    "resume": "workflows.resume",
    "run": "workflows.run",
    "sample": "workflows.sample",
    "study": "workflows.study",
}
_MODULES = ("diffusion", "plots")
__all__ = [*_PUBLIC, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"spdebayes.{name}")
    if name not in _PUBLIC:
        raise AttributeError(f"module 'spdebayes' has no attribute {name!r}")
    return getattr(import_module(f"spdebayes.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return __all__
