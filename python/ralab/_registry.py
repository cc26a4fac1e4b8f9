"""The allocators and policies that specs can name."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TypeAlias, TypeVar

from ralab import _native
from ralab._policy import Allocator, Policy

AllocatorClass: TypeAlias = type[Allocator] | type[Policy]
AllocatorLike: TypeAlias = str | AllocatorClass
PathArgument: TypeAlias = str | PathLike[str]
_Class = TypeVar("_Class", bound=AllocatorClass)

_POLICY_METHODS = ["begin_function", "select_eviction", "score_intervals", "split_interval", "end_function"]

_definitions: dict[str, tuple[AllocatorClass, _native.Definition]] = {}


def get_name(allocator: AllocatorLike) -> str:
    """Returns the spec of `allocator` without added options."""
    if isinstance(allocator, str):
        return allocator
    if not (isinstance(allocator, type) and issubclass(allocator, (Allocator, Policy))):
        raise TypeError(f"expected a spec, or a subclass of ralab.Policy or ralab.Allocator, not {allocator!r}")
    default_name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", allocator.__name__).lower()
    return str(vars(allocator).get("name", default_name))


def create_definition(allocator_class: AllocatorClass) -> _native.Definition:
    name = get_name(allocator_class)
    for word in [name, *allocator_class.options]:
        if not re.fullmatch(r"\w[\w.-]*", word):
            raise ValueError(
                f"the name {word!r} in {allocator_class.__name__} must be letters, digits, `_`, `.` and `-`"
            )
    methods = None
    if issubclass(allocator_class, Policy):
        methods = [
            method for method in _POLICY_METHODS if getattr(allocator_class, method) is not getattr(Policy, method)
        ]
    about = (allocator_class.__doc__ or "").strip().partition("\n")[0]
    return _native.Definition(name, about, allocator_class, list(allocator_class.options.items()), methods)


def register(allocator_class: _Class) -> _Class:
    """Lets specs name a subclass of `Policy` or `Allocator`. It replaces an earlier one of the same name."""
    _definitions[get_name(allocator_class)] = (allocator_class, create_definition(allocator_class))
    return allocator_class


def list_registered_classes() -> list[AllocatorClass]:
    return [allocator_class for allocator_class, _ in _definitions.values()]


def format_spec(allocator: AllocatorLike, options: Mapping[str, object] | None = None) -> str:
    """Returns the spec `name:option=value,option=value` for `allocator` with `options` added."""
    name, _, given = get_name(allocator).partition(":")
    settings = [given] if given else []
    for option, value in (options or {}).items():
        text = str(value)
        if "," in text:
            raise ValueError(f"the value {text!r} of option `{option}` contains a comma")
        settings.append(f"{option}={text.lower() if text in ('True', 'False') else text}")
    return f"{name}:{','.join(settings)}" if settings else name


def create_runner(
    allocators: Iterable[AllocatorLike] = (), jobs: int | None = None, tools: Mapping[str, PathArgument] | None = None
) -> _native.Runner:
    """Returns a runner with the registered classes and those among `allocators`."""
    definitions = [definition for _, definition in _definitions.values()]
    definitions += [create_definition(allocator) for allocator in allocators if not isinstance(allocator, str)]
    return _native.Runner(definitions, jobs or 0, **(tools or {}))
