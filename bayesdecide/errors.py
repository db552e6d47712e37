"""What the package raises and warns about."""


class InputError(ValueError):
    """The data or the arguments cannot be used as given. The message names the cause and a remedy.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> try:
    ...     bd.datasets.targeting_world("wavy")
    ... except bd.InputError as error:
    ...     print(error)
    There is no world 'wavy'. Choose from 'constant', 'smooth', 'steps', 'confounded'.
    """


class ConvergenceWarning(UserWarning):
    """Sampling ended before the units' effects had converged.

    Examples
    --------
    A script that runs unattended can turn the warning into an error.

    >>> import bayesdecide as bd
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=bd.ConvergenceWarning):
    ...     warnings.warn("The chains disagree.", bd.ConvergenceWarning)
    Traceback (most recent call last):
        ...
    bayesdecide.errors.ConvergenceWarning: The chains disagree.
    """
