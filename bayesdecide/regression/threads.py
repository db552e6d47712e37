"""Running scikit-learn on one thread. Its own threads spin, and are many times slower on a busy machine."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    """Return a context in which OpenMP uses one thread."""
    return _controller().limit(limits=1, user_api="openmp")


@cache
def _controller() -> ThreadpoolController:
    import sklearn.ensemble  # noqa: F401 (its OpenMP library must be loaded to be found)

    return ThreadpoolController()
