"""Decisions in which treating one unit changes its neighbours' outcomes."""

from bayesdecide.networks.designs import Clustered, Complete, Independent
from bayesdecide.networks.guarantee import Guarantee
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.networks.network import Network
from bayesdecide.networks.posterior import NetworkPosterior

__all__ = [
    "Clustered",
    "Complete",
    "Guarantee",
    "Independent",
    "Network",
    "NetworkLogs",
    "NetworkPosterior",
]
