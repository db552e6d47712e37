"""A Gaussian process and its kernel as plain data and arrays, and back."""

from collections.abc import Hashable

from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.models.families.base import Family
from bayesdecide.models.families.symmetric import Normal
from bayesdecide.models.gp.kernels import (
    Combined,
    Constant,
    Kernel,
    Linear,
    Matern,
    SquaredExponential,
)
from bayesdecide.models.gp.model import KernelModel
from bayesdecide.storage.plain import Groups, Record


def kernel_model_to_record(model: KernelModel) -> tuple[Record, Groups]:
    """Return what goes into JSON, and the arrays by group."""
    record = {
        "model": "kernel",
        "kernel": kernel_to_record(model.kernel),
        "learn_scales": model.learn_scales,
    }
    spectra = {f"leaf_{index}": spectrum for index, spectrum in enumerate(model.spectra)}
    return record, {"spectra": spectra}


def kernel_model_from_record(
    record: Record, groups: Groups, trial: Trial, family: Family
) -> KernelModel:
    """Undo `kernel_model_to_record`."""
    if not isinstance(family, Normal):
        raise ValueError("its Gaussian process has noise that is not normal")
    spectra = groups["spectra"]
    return KernelModel(
        trial=trial,
        family=family,
        kernel=kernel_from_record(record["kernel"]),
        learn_scales=record["learn_scales"],
        spectra=tuple(spectra[f"leaf_{index}"] for index in range(len(spectra))),
    )


def kernel_to_record(kernel: Kernel) -> Record:
    """Return a kernel as plain data, or refuse one that could not be loaded again."""
    # Types are compared exactly, since a subclass has another covariance.
    if type(kernel) is Combined:
        left = kernel_to_record(kernel.left)
        right = kernel_to_record(kernel.right)
        return {"kernel": "Combined", "sign": kernel.sign, "left": left, "right": right}
    if type(kernel) is Constant:
        return {"kernel": "Constant", "variance": kernel.variance}
    if type(kernel) is Linear:
        return {"kernel": "Linear", "columns": kernel.columns, "variance": kernel.variance}
    if type(kernel) is SquaredExponential:
        return {"kernel": "SquaredExponential"} | _stationary_parts(kernel)
    if type(kernel) is Matern:
        return {"kernel": "Matern"} | _stationary_parts(kernel) | {"smoothness": kernel.smoothness}
    raise InputError(
        f"A file holds no code, so it cannot hold your own kernel {kernel!r}. Use those of "
        "bayesdecide.kernels, or keep the draws with posterior.to_datatree()."
    )


def _stationary_parts(kernel: SquaredExponential) -> Record:
    return {"columns": kernel.columns, "length": kernel.length, "variance": kernel.variance}


def kernel_from_record(record: Record) -> Kernel:
    """Undo `kernel_to_record`."""
    match record["kernel"]:
        case "Combined":
            left = kernel_from_record(record["left"])
            right = kernel_from_record(record["right"])
            return Combined(sign=record["sign"], left=left, right=right)
        case "Constant":
            return Constant(variance=record["variance"])
        case "Linear":
            return Linear(columns=record["columns"], variance=record["variance"])
        case "SquaredExponential":
            return SquaredExponential(
                columns=record["columns"],
                length=_length_from_record(record),
                variance=record["variance"],
            )
        case "Matern":
            return Matern(
                columns=record["columns"],
                length=_length_from_record(record),
                variance=record["variance"],
                smoothness=record["smoothness"],
            )
        case unknown:
            raise ValueError(f"there is no kernel {unknown!r}")


def _length_from_record(record: Record) -> float | dict[Hashable, float] | None:
    """Give lengths by column their own keys again, since JSON turns a numbered column's into text."""
    if not isinstance(record["length"], dict):
        return record["length"]
    column_of = {str(column): column for column in record["columns"]}
    return {column_of.get(key, key): length for key, length in record["length"].items()}
