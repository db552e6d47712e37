"""What the package raises and warns about."""


class InputError(ValueError):
    """The data or the request cannot be used as given. The message names the cause and a remedy."""


class ConvergenceWarning(UserWarning):
    """Sampling ended before the units' effects had converged."""
