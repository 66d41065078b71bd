"""Calls to models: the endpoint client, its limits and the budget. The HTTP client loads on first use."""

from .budget import Budget
from .client import Client, Models
from .config import ModelSettings
from .habits import Habits
from .results import Call, EndpointError, OverBudget, Overflow, Refused, Reply, Role
from .tokens import count_tokens

__all__ = [
    "Budget",
    "Call",
    "Client",
    "EndpointError",
    "Habits",
    "ModelSettings",
    "Models",
    "OverBudget",
    "Overflow",
    "Refused",
    "Reply",
    "Role",
    "count_tokens",
]
