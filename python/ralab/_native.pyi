from collections.abc import Sequence
from os import PathLike
from typing import Any, Self, SupportsIndex, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ralab._policy import Option

_Path: TypeAlias = str | PathLike[str]
_Row: TypeAlias = dict[str, Any]

__all__ = [
    "Allocation",
    "Assignment",
    "Block",
    "Definition",
    "Episode",
    "Error",
    "Evaluation",
    "Evaluator",
    "EvictionDecision",
    "Function",
    "FunctionSet",
    "Instruction",
    "Interval",
    "Network",
    "PriorityDecision",
    "Results",
    "Runner",
    "Use",
    "Weights",
    "__version__",
    "describe_features",
    "run_command_line",
]
__version__: str

class Error(Exception): ...

@final
class Use:
    instruction: int
    block: int
    frequency: float
    reads: bool
    writes: bool

@final
class Interval:
    index: int
    vreg: int
    register_class: str
    segments: list[tuple[int, int]]
    size: int
    uses: list[Use]
    spill_cost: float
    is_minimal: bool

@final
class Instruction:
    mnemonic: str
    block: int
    defs: list[str]
    uses: list[str]
    is_copy: bool
    is_call: bool

@final
class Block:
    start: int
    end: int
    successors: list[int]
    frequency: float
    loop_depth: int

@final
class Function:
    name: str
    workload: str
    target: str
    instruction_count: int
    def __new__(cls, text: str, workload: str = ...) -> Self: ...
    def list_instructions(self) -> list[Instruction]: ...
    def list_blocks(self) -> list[Block]: ...
    def compute_intervals(self) -> list[Interval]: ...
    def compute_interference(self) -> dict[int, list[int]]: ...
    def compute_pressure(self) -> dict[str, NDArray[np.uint32]]: ...
    def compute_lower_bound(self) -> float: ...

@final
class Allocation:
    cost: float
    score: dict[str, Any]
    def __new__(cls, text: str) -> Self: ...

@final
class Assignment:
    function: Function
    def list_intervals(self) -> list[Interval]: ...
    def list_candidate_registers(self, interval: Interval) -> list[str]: ...
    def list_free_registers(self, interval: Interval) -> list[str]: ...
    def list_interference(self, interval: Interval, register: str) -> list[Interval]: ...
    def get_register(self, interval: Interval) -> str | None: ...
    def assign(self, interval: Interval, register: str) -> None: ...
    def unassign(self, interval: Interval) -> None: ...
    def spill(self, interval: Interval, reason: str = "the allocator spilled it") -> list[Interval]: ...
    def split(self, interval: Interval, regions: Sequence[Sequence[tuple[int, int]]]) -> list[Interval]: ...
    def fit_operand(self, interval: Interval) -> list[Interval]: ...
    def add_count(self, name: str, amount: int = 1) -> None: ...

@final
class EvictionDecision:
    features: NDArray[np.float32]
    registers: list[str]
    builtin_choice: int | None
    must_evict: bool
    vreg: int
    def __getitem__(self, name: str, /) -> NDArray[np.float32]: ...

@final
class PriorityDecision:
    features: NDArray[np.float32]
    def __getitem__(self, name: str, /) -> NDArray[np.float32]: ...

@final
class Network:
    features: list[str]
    layers: list[tuple[list[list[float]], list[float]]]
    def __new__(cls, features: Sequence[str], layers: Sequence[tuple[ArrayLike, ArrayLike]]) -> Self: ...

@final
class Weights:
    eviction: Network | None
    priority: Network | None
    parameters: NDArray[np.float32]
    def __new__(cls, eviction: Network | None = None, priority: Network | None = None) -> Self: ...
    @staticmethod
    def approximate_llvm() -> Weights: ...
    @staticmethod
    def load(path: _Path) -> Weights: ...
    @staticmethod
    def parse(text: str) -> Weights: ...
    def save(self, path: _Path) -> None: ...
    def with_parameters(self, parameters: ArrayLike) -> Weights: ...

@final
class Evaluation:
    cost_ratio: float
    costs: NDArray[np.float64]
    def __new__(cls, cost_ratio: float, costs: Sequence[float]) -> Self: ...

@final
class Episode:
    function: str
    cost: float
    eviction_features: NDArray[np.float32]
    eviction_offsets: NDArray[np.int64]
    eviction_choices: NDArray[np.int64]
    priority_features: NDArray[np.float32]
    priorities: NDArray[np.uint32]

@final
class Definition:
    def __new__(
        cls,
        name: str,
        about: str,
        factory: type,
        options: Sequence[tuple[str, Option]],
        policy_methods: Sequence[str] | None,
    ) -> Self: ...

@final
class Results:
    def list_rows(self) -> list[_Row]: ...
    def list_summary_lines(self) -> list[_Row]: ...
    def render_plots(self, options: dict[str, Any]) -> list[tuple[str, str]]: ...
    def write_directory(self, directory: _Path) -> None: ...

@final
class FunctionSet:
    def list_functions(self) -> list[Function]: ...
    def list_unsupported(self) -> list[str]: ...

@final
class Runner:
    def __new__(
        cls,
        definitions: Sequence[Definition],
        thread_count: int,
        clang: _Path | None = None,
        llc: _Path | None = None,
        rustc: _Path | None = None,
    ) -> Self: ...
    def describe_allocators(self) -> list[dict[str, Any]]: ...
    def run_experiment(self, settings: dict[str, Any]) -> Results: ...
    def load_functions(self, settings: dict[str, Any]) -> FunctionSet: ...
    def run_allocators(self, functions: FunctionSet, specs: Sequence[str]) -> Results: ...
    def allocate(self, function: Function, spec: str) -> Allocation: ...
    def explain(self, settings: dict[str, Any], function: str | None) -> str: ...
    def run_programs(self, settings: dict[str, Any], output_directory: _Path) -> list[_Row]: ...

@final
class Evaluator:
    baseline_costs: NDArray[np.float64]
    def __new__(cls, text: str) -> Self: ...
    @staticmethod
    def create(runner: Runner, functions: Sequence[Function], baseline: str) -> Evaluator: ...
    def select_functions(self, indices: Sequence[SupportsIndex]) -> Evaluator: ...
    def evaluate(self, runner: Runner, spec: str, weights: Weights | None) -> Evaluation: ...
    def log_decisions(self, runner: Runner, spec: str, weights: Weights | None) -> list[Episode]: ...

def describe_features() -> list[list[tuple[str, str]]]: ...
def run_command_line(
    runner: Runner,
    program: _Path,
    prefix_arguments: Sequence[str],
    arguments: Sequence[str],
    code_files: Sequence[_Path],
) -> int: ...
