"""The base classes of allocators and policies in Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from ralab import _native
from ralab._native import Assignment, EvictionDecision, Function, Interval, PriorityDecision

if TYPE_CHECKING:
    from typing import SupportsIndex

    from numpy.typing import ArrayLike

# The name and the definition of each column, in order.
EVICTION_FEATURES: Mapping[str, str] = dict(_native.describe_features()[0])
PRIORITY_FEATURES: Mapping[str, str] = dict(_native.describe_features()[1])


class Option(NamedTuple):
    """An option, whose type is that of `default`: a number is from 0 to `maximum`, and a string one of `choices`."""

    default: bool | int | float | str
    about: str = ""
    maximum: float | None = None
    choices: Sequence[str] = ()


class Allocator:
    """A whole allocator. Each thread creates its own object, with the values of `options` as keyword arguments."""

    name: ClassVar[str]
    """The name in specs. The default for a class `FirstFit` is `first-fit`."""
    options: ClassVar[Mapping[str, Option]] = {}

    def allocate(self, assignment: Assignment) -> None:
        """Assigns, splits or spills every interval, including those that splitting and spilling create."""
        raise NotImplementedError


class Policy:
    """Greedy with the decisions that a subclass overrides. It has all of greedy's options.

    Each thread creates its own object, with the values of `options` as keyword arguments, and allocates one function
    at a time with it. A method that is not overridden is never called.
    """

    name: ClassVar[str]
    """The name in specs. The default for a class `CheapestVictims` is `cheapest-victims`."""
    options: ClassVar[Mapping[str, Option]] = {}

    def begin_function(self, function: Function) -> None:
        """Called before the first decision about `function`."""

    def select_eviction(self, decision: EvictionDecision) -> SupportsIndex | None:
        """Returns the row of the register to free, or `None` to evict nothing."""
        return decision.builtin_choice

    def score_intervals(self, decision: PriorityDecision) -> ArrayLike:
        """Returns a score for each row. The interval with the highest score is allocated first."""
        raise NotImplementedError

    def split_interval(self, interval: Interval) -> Sequence[Sequence[tuple[int, int]]] | None:
        """Returns the regions to isolate, each a list of half-open ranges of instruction indices.

        With no region the interval is spilled, and with `None` the built-in splitter decides.
        """
        return None

    def end_function(self, function: Function, cost: float) -> None:
        """Called after the last decision, with the cost of the allocation."""
