"""Telling users why a result in partitions cannot stand in for a decision."""

from bayesdecide.errors import InputError


class KeptByWorkers:
    """Marks the results of `bayesdecide.partitioned`, which the layers below it cannot import."""


def refuse_partitioned(*arguments: object) -> None:
    """Refuse a result in partitions where a decision or a policy is wanted."""
    for argument in arguments:
        if isinstance(argument, KeptByWorkers):
            raise InputError(
                f"This {type(argument).__name__} keeps its actions with the workers, so it is not a "
                "Decision or a policy. Make one with bayesdecide.decide, on a sample in memory."
            )
