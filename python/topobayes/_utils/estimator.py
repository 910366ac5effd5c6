"""scikit-learn's estimator conventions, without importing it."""

import inspect
from typing import Any, TypeVar

from ..exceptions import NotFittedError, ParameterError

T = TypeVar("T")
EstimatorT = TypeVar("EstimatorT", bound="Estimator")


class Estimator:
    """A base for classes whose constructor stores each argument, unchanged, under the parameter's name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name. `deep` has no effect: no argument is an estimator."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self: EstimatorT, **params: Any) -> EstimatorT:
        """Replace constructor arguments and return the estimator. They take effect at the next `fit`."""
        names = self.get_params()
        if unknown := [name for name in params if name not in names]:
            raise ParameterError("params", unknown[0], f"one of {', '.join(names)}", attribute="key")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def clone(self: EstimatorT) -> EstimatorT:
        """Return an unfitted estimator with the same arguments."""
        return type(self)(**self.get_params())

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        arguments = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(parameters[name].default)
        )
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _require_fitted(self, state: T | None) -> T:
        """Return `state`, which is None before `fit`."""
        if state is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call fit first")
        return state
