"""Who is linked to whom, by the units' own labels, and what counts as exposure."""

from collections.abc import Hashable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesdecide.data.actions import sort_labels
from bayesdecide.data.tables import as_frame, column, is_missing, rows_at_fault
from bayesdecide.errors import InputError
from bayesdecide.messages.text import count, folded, listing, native
from bayesdecide.models.posterior import Posterior
from bayesdecide.networks.designs import Design, as_design
from bayesdecide.networks.graph import DEGREE, EXPOSURE, Exposure, Graph
from bayesdecide.networks.posterior import NetworkPosterior

_WORDS_FOR_NO_TREATMENT = {
    "0",
    "0.0",
    "false",
    "no",
    "none",
    "nothing",
    "control",
    "placebo",
    "untreated",
    "baseline",
}
_EXPOSURES: dict[str, Exposure] = {
    "count": lambda treated, degree: treated,
    "share": lambda treated, degree: treated / np.maximum(degree, 1),
    "any": lambda treated, degree: treated > 0,
}


class Network:
    """Links between units, for two actions. Self-loops are dropped, and a repeated edge counts once.

    Parameters
    ----------
    edges : DataFrame, sparse matrix or networkx graph
        A table has two columns of the units' index labels. Units without edges are isolated.
    directed : bool, optional
        If so, the edge (a, b) means that b's action reaches a, as when a names b as a friend. By
        default only a directed networkx graph is.
    exposure : {"count", "share", "any"}, number or callable
        What a unit feels of its neighbours' actions. A number is a threshold that must be reached: on
        the count, or if under one on the share. A function takes arrays of the numbers of treated
        neighbours and of all neighbours.
    treated : label, optional
        The action that spills over. It is needed unless the other is 0, "none", "control" or the like.
    units : list, optional
        The labels of a sparse matrix's rows. By default 0, 1, 2 and so on.

    References
    ----------
    Aronow and Samii (2017). Estimating average causal effects under general interference.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> friends = bd.networks.Network(pd.DataFrame({"one": ["a", "b"], "other": ["b", "c"]}))
    >>> friends.exposure(pd.Series({"a": 1, "b": 0, "c": 1, "d": 0})).tolist()
    [0.0, 2.0, 0.0, 0.0]
    """

    def __init__(
        self,
        edges: Any,
        *,
        directed: bool | None = None,
        exposure: str | float | Exposure = "count",
        treated: Hashable | None = None,
        units: Sequence[Hashable] | pd.Index | None = None,
    ) -> None:
        self._exposure = _exposure_of(exposure)
        self._treated = treated
        if directed is None:
            directed = hasattr(edges, "is_directed") and edges.is_directed()
        self.directed = bool(directed)
        self._ends = _ends_of(edges, units)

    def __repr__(self) -> str:
        return (
            f"{'Directed' if self.directed else 'Undirected'} network of "
            f"{count(len(self._ends[0]), 'listed edge')}"
        )

    def exposure(self, treated: pd.Series, *, as_listed: bool = False) -> pd.Series:
        """Return each unit's exposure.

        Parameters
        ----------
        treated : Series
            Every unit's action, or whether it is treated.
        as_listed : bool
            Whether self-loops and repeats count, to check against a published column. Models never do that.

        Returns
        -------
        pandas.Series
        """
        marks = self.marks(treated)
        if as_listed:
            links = self._listed(treated.index)
            values = np.asarray(self._exposure(links @ marks, links.sum(axis=1)), float)
        else:
            graph = self.over(treated.index)
            values = graph.exposure[graph.cells(marks)]
        return pd.Series(values, treated.index, name="exposure")

    def probabilities(self, units: Any, design: Design | float | Hashable | pd.Series) -> pd.Series:
        """Return each unit's probability of each pair of own treatment and exposure.

        Parameters
        ----------
        units : DataFrame
        design : Independent, Complete, Clustered or float
            A number is everyone's independent probability of treatment.

        Returns
        -------
        pandas.Series
            Indexed by ``unit``, ``treated`` and ``exposure``.
        """
        frame = as_frame(units, "units")
        graph = self.over(frame.index)
        probabilities = as_design(design).probabilities(graph, frame)
        keys = (
            np.tile(frame.index[graph.owner], 2),
            np.repeat([0, 1], len(graph.owner)),
            np.tile(graph.exposure, 2),
        )
        index = pd.MultiIndex.from_arrays(keys, names=["unit", "treated", "exposure"])
        by_count = pd.Series(probabilities.ravel(), index, name="probability")
        return by_count.groupby(level=[0, 1, 2]).sum()

    def over(self, index: pd.Index) -> Graph:
        """Lay the network over a table's rows."""
        listed = self._listed(index).tocoo()
        apart = listed.row != listed.col
        links = sparse.csr_array(
            (np.ones(apart.sum()), (listed.row[apart], listed.col[apart])), listed.shape
        )
        return Graph(links, self._exposure)

    def ordered(self, actions: Iterable[Hashable]) -> tuple[Hashable, Hashable]:
        """Return the action that does not spill over, and the one that does."""
        labels = sort_labels(map(native, actions))
        if len(labels) != 2:
            raise InputError(f"A network needs exactly two actions, not {listing(labels)}.")
        if self._treated is None:
            treatments = [label for label in labels if folded(label) not in _WORDS_FOR_NO_TREATMENT]
        else:
            treatments = [label for label in labels if label == self._treated]
        if len(treatments) != 1:
            raise InputError(
                f"Say which of {listing(labels)} spills over, as in Network(edges, treated={labels[1]!r})."
            )
        first, second = labels
        return (second, first) if first == treatments[0] else (first, second)

    def marks(self, actions: pd.Series) -> np.ndarray:
        """Return one for each treated unit, and zero for the others."""
        missing = is_missing(actions)
        if missing.any():
            raise InputError(
                f"The action is missing in {rows_at_fault(actions, missing)}, so their "
                "neighbours' exposure is unknown. If they were not treated, fill that in."
            )
        are_indicators = self._treated is None and actions.isin([0, 1]).all()
        if are_indicators or pd.api.types.is_bool_dtype(actions):
            return actions.to_numpy(np.int64)
        return (actions == self.ordered(actions.unique())[1]).to_numpy(np.int64)

    def describe(self, data: Any, action: Hashable, features: Any) -> tuple[pd.DataFrame, Any]:
        """Return a table and its features with each unit's exposure and degree added."""
        table = as_frame(data, "data")
        graph = self.over(table.index)
        actions = column(table, action, "action")
        exposure = graph.exposure[graph.cells(self.marks(actions))]
        self.ordered(actions.unique())  # refuses unclear actions now, before the fit
        if np.ptp(exposure) == 0:
            raise InputError(
                "Every unit has the same exposure, so no spillover can be learned. Check the "
                "edges, or choose another exposure."
            )
        if isinstance(features, list):  # anything else is left for the fit to refuse
            features = [*features, EXPOSURE]
            # Units with more neighbours are more exposed, so the degree is a confounder even in a trial.
            if np.ptp(graph.degree):
                features.append(DEGREE)
        return table.assign(**{EXPOSURE: exposure, DEGREE: graph.degree}), features

    def with_response(self, response: Posterior) -> NetworkPosterior:
        """Join the network to a fit of a table from `describe`."""
        return NetworkPosterior(response, self)

    def _listed(self, index: pd.Index) -> sparse.csr_array:
        """Return the adjacency matrix with self-loops and repeats still in it."""
        if not index.is_unique:
            raise InputError(
                "A network needs one row per unit, but the labels "
                f"{listing(index[index.duplicated()].unique(), 5)} repeat."
            )
        one, other = (index.get_indexer(end) for end in self._ends)
        unknown = [*self._ends[0][one < 0].unique()[:6], *self._ends[1][other < 0].unique()[:6]]
        if unknown:
            raise InputError(
                "Edges name units that are not in the table's index: "
                f"{listing(dict.fromkeys(unknown), 5)}. The index "
                f"starts {listing(index[:3])}. Use set_index on the column of labels, or add rows "
                "for those units."
            )
        ends = (one, other) if self.directed else (np.append(one, other), np.append(other, one))
        return sparse.csr_array((np.ones(len(ends[0])), ends), (len(index), len(index)))


def _ends_of(edges: Any, units: Sequence[Hashable] | pd.Index | None) -> tuple[pd.Index, pd.Index]:
    """Return the labels at the two ends of each edge."""
    if sparse.issparse(edges):
        labels = pd.RangeIndex(edges.shape[0]) if units is None else pd.Index(units)
        if edges.shape != (len(labels), len(labels)):
            raise InputError(
                f"The matrix must be square, with a row for each of {len(labels):,} units, not {edges.shape}."
            )
        one, other = edges.nonzero()
        return labels[one], labels[other]
    if hasattr(edges, "is_directed"):
        edges = pd.DataFrame(list(edges.edges()), columns=["one", "other"])
    table = edges if isinstance(edges, pd.DataFrame) else as_frame(edges, "edges")
    if table.shape[1] != 2:
        raise InputError(
            f"The edges need exactly two columns of labels, not {listing(table.columns)}. Edges "
            "have no weights."
        )
    for _, end in table.items():
        if end.isna().any():
            raise InputError(f"An edge has no unit in {rows_at_fault(end, end.isna())}.")
    return pd.Index(table.iloc[:, 0].copy()), pd.Index(table.iloc[:, 1].copy())


def _exposure_of(exposure: Any) -> Exposure:
    """Read the user's `exposure` argument."""
    if callable(exposure):
        return exposure
    if isinstance(exposure, Real) and float(exposure) > 0:
        measure = _EXPOSURES["share" if exposure < 1 else "count"]
        return lambda treated, degree: measure(treated, degree) >= exposure
    if not isinstance(exposure, str) or exposure not in _EXPOSURES:
        raise InputError(
            f"exposure must be {listing(_EXPOSURES)}, a threshold above zero or a function, "
            f"not {exposure!r}."
        )
    return _EXPOSURES[exposure]
