"""What the parts of a run share."""

from dataclasses import dataclass, field
from importlib.util import find_spec

from .records import Machine


@dataclass
class Options:
    machine: Machine
    share: float
    repeats: int
    order: str
    decay: float
    seed: int
    absent: dict[str, str] = field(default_factory=dict)
    """What could not be compared, and why."""

    def has(self, module):
        if not (found := find_spec(module) is not None):
            self.absent[module] = "not installed"
        return found
