"""The objective function of a search."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Self

from ralab import _native
from ralab._native import Episode, Evaluation, Function, Weights
from ralab._registry import AllocatorLike, create_runner, format_spec

if TYPE_CHECKING:
    from typing import SupportsIndex

    import numpy as np
    from numpy.typing import NDArray


class Evaluator:
    """Functions with their costs under a baseline allocator.

    A pickled evaluator contains the functions, so another process or machine needs only this package.
    """

    def __init__(
        self, functions: Iterable[Function], baseline: AllocatorLike = "greedy", *, jobs: int | None = None
    ) -> None:
        """Allocates `functions` with `baseline`. `jobs` is the number of threads, by default one per core."""
        self._baseline = baseline
        self.jobs = jobs
        runner = create_runner([baseline], jobs)
        self._evaluator = _native.Evaluator.create(runner, list(functions), format_spec(baseline))

    @property
    def baseline_costs(self) -> NDArray[np.float64]:
        """The cost of each function under the baseline."""
        return self._evaluator.baseline_costs

    def evaluate(
        self,
        allocator: AllocatorLike | None = None,
        *,
        options: Mapping[str, object] | None = None,
        weights: Weights | None = None,
    ) -> Evaluation:
        """Allocates, checks and scores every function with `allocator`, by default the baseline.

        `options` are added to its spec, and `weights` take its decisions. Raises `Error` if any function fails.
        """
        return self._evaluator.evaluate(*self._prepare_call(allocator, options), weights)

    def log_decisions(
        self,
        allocator: AllocatorLike | None = None,
        *,
        options: Mapping[str, object] | None = None,
        weights: Weights | None = None,
    ) -> list[Episode]:
        """As `evaluate`, but returns the eviction and priority decisions for each function."""
        return self._evaluator.log_decisions(*self._prepare_call(allocator, options), weights)

    def select_functions(self, indices: Iterable[SupportsIndex]) -> Self:
        """Returns an evaluator for the functions at `indices`, such as a minibatch. Nothing is allocated again."""
        selection = copy.copy(self)
        selection._evaluator = self._evaluator.select_functions(list(indices))
        return selection

    def _prepare_call(
        self, allocator: AllocatorLike | None, options: Mapping[str, object] | None
    ) -> tuple[_native.Runner, str]:
        allocator = self._baseline if allocator is None else allocator
        return create_runner([allocator], self.jobs), format_spec(allocator, options)
