"""A user's own model: a prior, and a forward map or a log-likelihood written in Python."""

from spdebayes.models.user.model import Model
from spdebayes.models.user.user_problem import UserProblem

__all__ = ["Model", "UserProblem"]
