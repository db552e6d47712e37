"""Refusing the kinds of PyMC model from which no unit's outcome can be predicted."""

from collections.abc import Iterator
from contextlib import contextmanager

import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.graph.utils import MissingInputError
from pytensor.tensor import TensorVariable

from bayesdecide.errors import InputError
from bayesdecide.models.pymc.interpreter import SHAPE_ERRORS


def require_plain_tensors(model: pm.Model) -> None:
    """Refuse a model that is written with ``pymc.dims``."""
    # Importing that experimental module would warn, so its variables are known by their attribute.
    if any(hasattr(variable.type, "dims") for variable in ancestors(model.basic_RVs)):
        raise InputError(
            "Models written with pymc.dims are not supported. Use PyMC's ordinary distributions "
            "and pm.Data, which take dims= too."
        )


def require_univariate(variable: TensorVariable) -> None:
    """Refuse a likelihood that ties the rows together."""
    if getattr(variable.owner.op, "ndim_supp", 0):
        raise InputError(
            f"The model's {variable.name!r} has one joint distribution for all the rows, so a unit's "
            "outcome depends on the others'. Give each row its own distribution: use gp.HSGP for "
            "gp.Marginal, and put earlier outcomes in the table for a time series."
        )


@contextmanager
def predicting(variable: TensorVariable) -> Iterator[None]:
    """Turn PyTensor's failures to evaluate a variable for other units into refusals."""
    try:
        yield
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(
            f"The distribution of {variable.name!r} must have both a density and a way to draw from "
            f"it ({_first_line(error)}). Give a CustomDist dist=, or both logp= and random=."
        ) from error
    except (*SHAPE_ERRORS, MissingInputError) as error:
        raise InputError(
            f"This model cannot predict {variable.name!r} for new units ({_first_line(error)}). Put "
            "every per-row array in pm.Data with the rows on its first axis, and do not write the "
            "number of rows into the model."
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
