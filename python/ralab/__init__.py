"""A register allocator research workbench for LLVM machine code.

`run_benchmark` compares allocators, `load_functions` keeps functions in memory, and an `Evaluator` is the objective
function of a search. Subclasses of `Policy` and `Allocator` are allocators in Python, and `main` is the command line.
"""

from ralab._command_line import main
from ralab._display import Page, Plot
from ralab._evaluator import Evaluator
from ralab._experiment import (
    FunctionSet,
    Results,
    allocate,
    describe_allocators,
    explain,
    load_functions,
    run_benchmark,
    run_programs,
)
from ralab._native import (
    Allocation,
    Assignment,
    Block,
    Episode,
    Error,
    Evaluation,
    EvictionDecision,
    Function,
    Instruction,
    Interval,
    Network,
    PriorityDecision,
    Use,
    Weights,
    __version__,
)
from ralab._policy import EVICTION_FEATURES, PRIORITY_FEATURES, Allocator, Option, Policy
from ralab._registry import format_spec, register

__all__ = [
    "EVICTION_FEATURES",
    "PRIORITY_FEATURES",
    "Allocation",
    "Allocator",
    "Assignment",
    "Block",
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
    "Option",
    "Page",
    "Plot",
    "Policy",
    "PriorityDecision",
    "Results",
    "Use",
    "Weights",
    "__version__",
    "allocate",
    "describe_allocators",
    "explain",
    "format_spec",
    "load_functions",
    "main",
    "register",
    "run_benchmark",
    "run_programs",
]
