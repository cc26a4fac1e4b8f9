"""Experiments, and functions that are loaded once."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, overload

from ralab import _native
from ralab._display import Page, Plot
from ralab._native import Allocation, Function
from ralab._registry import AllocatorLike, PathArgument, create_runner, format_spec

Row: TypeAlias = dict[str, Any]
Inputs: TypeAlias = PathArgument | Iterable[PathArgument]
Allocators: TypeAlias = AllocatorLike | Iterable[AllocatorLike]
Tools: TypeAlias = Mapping[str, PathArgument] | None


def _list_allocators(allocators: Allocators) -> list[AllocatorLike]:
    return [allocators] if isinstance(allocators, (str, type)) else list(allocators)


def _list_inputs(inputs: Inputs) -> list[str]:
    return [os.fspath(item) for item in ([inputs] if isinstance(inputs, (str, os.PathLike)) else inputs)]


def _build_settings(allocators: list[AllocatorLike], settings: dict[str, Any], **inputs: Inputs) -> dict[str, Any]:
    """Returns the keys of an experiment file, with paths and classes as strings."""
    for key, value in settings.items():
        if isinstance(value, os.PathLike):
            settings[key] = os.fspath(value)
        elif isinstance(value, type):
            settings[key] = format_spec(value)
    settings.update({key: _list_inputs(value) for key, value in inputs.items()})
    return {**settings, "allocators": [format_spec(allocator) for allocator in allocators]}


class Results(list[Row]):
    """A dict with the columns of `results.csv` for each function and allocator. An empty cell is `None`.

    It is pickled as a plain list.
    """

    def __init__(self, results: _native.Results) -> None:
        super().__init__(results.list_rows())
        self._results = results

    @property
    def summary(self) -> list[Row]:
        """The lines of the table of `ralab bench`. The workload of a line for all workloads is `None`."""
        return self._results.list_summary_lines()

    def render_plots(self, **options: Any) -> dict[str, Plot]:
        """Returns the plots of `ralab bench` by name. The options are `width`, `titles` and `labels`."""
        return {name: Plot(svg) for name, svg in self._results.render_plots(options)}

    def write_directory(self, directory: PathArgument) -> None:
        """Writes the files of `ralab bench` into `directory`."""
        self._results.write_directory(directory)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (list(self),)


class FunctionSet(Sequence[Function]):
    """The functions of some inputs: compiled, parsed, validated and held in memory.

    It is pickled as a plain list.
    """

    def __init__(self, functions: _native.FunctionSet, tools: Tools) -> None:
        self._native_set = functions
        self._tools = tools
        self._functions = functions.list_functions()
        self.unsupported = functions.list_unsupported()
        """The reason for each function that ralab does not support, and that is therefore not in the set."""

    def __len__(self) -> int:
        return len(self._functions)

    @overload
    def __getitem__(self, index: int) -> Function: ...
    @overload
    def __getitem__(self, index: slice) -> list[Function]: ...
    def __getitem__(self, index: int | slice) -> Function | list[Function]:
        return self._functions[index]

    def __repr__(self) -> str:
        return f"<FunctionSet of {len(self)} functions>"

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._functions,)


def run_benchmark(
    inputs: Inputs | FunctionSet = (),
    allocators: Allocators = (),
    *,
    jobs: int | None = None,
    tools: Tools = None,
    **settings: Any,
) -> Results:
    """Runs each allocator on each function of `inputs`, as `ralab bench` does, and returns the rows.

    `settings` are the other keys of an experiment file, such as `target`, `baseline` or `sweep`. A `FunctionSet` has
    the settings that it was loaded with. `jobs` is the number of threads, by default one per core. `tools` maps
    `clang`, `llc` or `rustc` to a path.
    """
    allocators = _list_allocators(allocators)
    if not isinstance(inputs, FunctionSet):
        experiment = _build_settings(allocators, settings, inputs=inputs)
        return Results(create_runner(allocators, jobs, tools).run_experiment(experiment))
    if settings:
        raise TypeError(f"pass {', '.join(settings)} to load_functions: a FunctionSet keeps its settings")
    runner = create_runner(allocators, jobs, tools or inputs._tools)
    return Results(runner.run_allocators(inputs._native_set, [format_spec(allocator) for allocator in allocators]))


def load_functions(
    inputs: Inputs = (), *, jobs: int | None = None, tools: Tools = None, **settings: Any
) -> FunctionSet:
    """Loads the functions of `inputs`. The parameters are those of `run_benchmark`.

    Raises `Error` if an input or a function is malformed.
    """
    return FunctionSet(
        create_runner((), jobs, tools).load_functions(_build_settings([], settings, inputs=inputs)), tools
    )


def allocate(
    function: Function, allocator: AllocatorLike = "greedy", options: Mapping[str, object] | None = None
) -> Allocation:
    """Allocates, checks and scores one function."""
    return create_runner([allocator]).allocate(function, format_spec(allocator, options))


def explain(
    inputs: Inputs, function: str | None = None, allocators: Allocators = (), *, tools: Tools = None, **settings: Any
) -> Page:
    """Returns the page of `ralab explain` for the function of `inputs` that has the name `function`."""
    allocators = _list_allocators(allocators)
    return Page(
        create_runner(allocators, None, tools).explain(_build_settings(allocators, settings, inputs=inputs), function)
    )


def run_programs(
    programs: Inputs,
    allocators: Allocators = (),
    *,
    output_directory: PathArgument = "ralab-out",
    jobs: int | None = None,
    tools: Tools = None,
    **settings: Any,
) -> list[Row]:
    """Builds and runs programs with each allocator, as `ralab run` does, and returns the rows of `runs.csv`."""
    allocators = _list_allocators(allocators)
    experiment = _build_settings(allocators, settings, programs=programs)
    return create_runner(allocators, jobs, tools).run_programs(experiment, output_directory)


def describe_allocators() -> list[dict[str, Any]]:
    """Returns the output of `ralab allocators --json`, with the registered classes."""
    return create_runner().describe_allocators()
