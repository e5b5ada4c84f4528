"""The roles that a worker can have, each with the step of `Wiring` that adds its agents.

`--role`, the worker and the demo follow this table, and a test holds the Helm chart to it. It imports no agent, so
that `--help` stays quick.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .wiring import AgentOpeners, Wiring

ROLES: "dict[str, Callable[[Wiring], AgentOpeners]]" = {
    "count": lambda wiring: wiring.add_count(),
    "merge": lambda wiring: wiring.add_merge(),
    "serve": lambda wiring: wiring.add_serve(),
}
