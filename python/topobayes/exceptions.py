"""Errors and warnings.

A message is a sequence of text and `Argument` parts, so that each interface can name an argument in its own
syntax: ``bin_size=2`` in Python is ``--bin-size 2`` on the command line.
"""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

__all__ = [
    "Argument",
    "ConvergenceWarning",
    "DataWarning",
    "GoodnessOfFitError",
    "InputError",
    "NotFittedError",
    "ParameterError",
    "TopobayesWarning",
]


@dataclass(frozen=True)
class Argument:
    """A reference in a message to the parameter `name` and, optionally, to a `value` for it."""

    name: str
    value: object = ...

    def format(self, options: Mapping[str, str]) -> str:
        """Return the command-line form if `options` maps `name` to an option, else the Python form."""
        option = options.get(self.name)
        if option is None:
            return self.name if self.value is ... else f"{self.name}={self.value!r}"
        if self.value is ... or isinstance(self.value, bool):
            return option
        items = self.value if isinstance(self.value, list | tuple) else [self.value]
        return f"{option} {shlex.quote(','.join(map(str, items)))}"


class _StructuredMessage(Exception):
    def __init__(self, *parts: str | Argument) -> None:
        super().__init__(*parts)
        self.parts = parts

    def format_message(self, options: Mapping[str, str]) -> str:
        """Return the message, with each parameter in `options` replaced by its command-line option."""
        return "".join(part if isinstance(part, str) else part.format(options) for part in self.parts)

    def __str__(self) -> str:
        return self.format_message({})


class InputError(_StructuredMessage, ValueError):
    """Input that is invalid, inconsistent or ambiguous. The message is the concatenation of `parts`."""


class ParameterError(InputError):
    """One argument has an invalid value: "`parameter` is `value`; expected `expected`. `hint`".

    With `attribute`, such as "shape" or "dtype", `value` is that attribute of the argument.
    """

    def __init__(
        self, parameter: str, value: object, expected: str, *hint: str | Argument, attribute: str = ""
    ) -> None:
        self.parameter, self.value, self.expected, self.attribute = parameter, value, expected, attribute
        text = repr(value) if isinstance(value, str) else str(value)
        actual = f"has {attribute} {text}" if attribute else f"is {text}"
        separator = ". " if hint else ""
        super().__init__(Argument(parameter), f" {actual}; expected {expected}{separator}", *hint)

    def __reduce__(self) -> tuple[Any, ...]:
        # `args` holds the message parts, which are not this constructor's arguments.
        return type(self), (self.parameter, self.value, self.expected), self.__dict__


class GoodnessOfFitError(InputError):
    """Spikes do not fit a decoder's rate maps: they are of rest, another sorting or another environment."""


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`."""


class TopobayesWarning(_StructuredMessage, UserWarning):
    """The base class of this package's warnings. The message is the concatenation of `parts`."""


class DataWarning(TopobayesWarning):
    """Part of the data was excluded, or is suspect."""


class ConvergenceWarning(TopobayesWarning):
    """A fit reached its iteration limit before it converged."""
