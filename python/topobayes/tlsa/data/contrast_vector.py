"""Parsing a contrast into a weight for each column of the design."""

import ast
import operator
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._utils.types import Floats
from ..._utils.validation import as_float_array
from ...exceptions import Argument, InputError, ParameterError
from .layout import Layout
from .runs import is_in_span
from .subject import MAPS_HINT
from .tables import as_labels

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def parse_contrast(contrast: Any, layout: Layout) -> Floats | None:
    """Return the estimable weights (C,) of an expression, dict or sequence, or None for the mean image."""
    columns = layout.columns
    if columns is None:
        if contrast is not None:
            raise InputError(Argument("contrast"), f" is {contrast!r}, but the fit has no design")
        if layout.cleaning:
            problem = f"{layout.name} is a time series with no design, so it has no effect to test. Give "
            raise InputError(problem, Argument("labels"), " or ", Argument("events"), *MAPS_HINT)
        return None
    if contrast is None:
        vector = np.ones(1)  # valid only for a design with one column
    elif isinstance(contrast, str):
        vector = _parse_expression(contrast, columns)
    elif isinstance(contrast, Mapping):
        weights = dict(zip(as_labels("contrast", list(contrast)).tolist(), contrast.values()))
        if unknown := [name for name in weights if name not in columns]:
            raise ParameterError("contrast", unknown, f"keys among {list(columns)}", attribute="keys")
        vector = as_float_array("contrast", [weights.get(column, 0) for column in columns])
    else:
        vector = as_float_array("contrast", contrast)
    if vector.shape != (len(columns),) or not vector.any():
        raise ParameterError(
            "contrast", contrast, f"an expression or weights, not all 0, for {list(columns)}"
        )
    if not is_in_span(vector, layout.design_span):
        raise InputError(
            Argument("contrast", contrast),
            f" cannot be estimated for {layout.name}: its design has rank {layout.design_span.shape[1]} with"
            f" {len(columns)} columns, so a condition is absent or the columns are collinear",
        )
    return vector


def compute_subject_effect(weights: Floats, layout: Layout, contrast: Any) -> Floats:
    """Return the contrast (K,) of one subject's `weights` or, with no design, their mean over images."""
    vector = parse_contrast(contrast, layout)
    return weights.mean(axis=0) if vector is None else vector @ weights


def _parse_expression(text: str, columns: tuple[str, ...]) -> Floats:
    """Column names may contain spaces and operators, so placeholders replace them before parsing."""
    source, *names = (unicodedata.normalize("NFKC", string) for string in (text, *columns))
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    source = re.sub(rf"(?<![\w.])({pattern})(?![\w.])", lambda name: f"_{names.index(name[0])}", source)
    vectors = {f"_{k}": row for k, row in enumerate(np.eye(len(columns)))}
    try:
        with np.errstate(all="raise"):
            vector = _evaluate_node(ast.parse(source.strip(), mode="eval").body, vectors)
        if np.ndim(vector) == 1 and np.isfinite(vector).all():
            return vector
    except (SyntaxError, KeyError, ValueError, ArithmeticError, RecursionError):
        pass
    raise ParameterError("contrast", text, f"a weighted sum of {list(columns)}, such as 'a - (b + c) / 2'")


def _evaluate_node(node: ast.expr, vectors: dict[str, Floats]) -> Any:
    """Return a scalar or a vector. Raise a ValueError or KeyError unless `node` is linear in the columns."""
    match node:
        case ast.Name(name):
            return vectors[name]
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return _evaluate_node(operand, vectors) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, operation, right):
            a, b = _evaluate_node(left, vectors), _evaluate_node(right, vectors)
            if isinstance(operation, ast.Add | ast.Sub):
                is_linear = np.ndim(a) == np.ndim(b)
            else:
                is_linear = np.ndim(b) == 0 or (np.ndim(a) == 0 and isinstance(operation, ast.Mult))
            if is_linear:
                return _OPERATORS[type(operation)](a, b)
    raise ValueError
