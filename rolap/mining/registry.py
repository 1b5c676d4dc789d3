'''The one list of table functions. SQL, Python and the reference page all read it.

An operator is a function in any module of `rolap.mining.operators`, and its signature says everything:

    @operator()
    def outliers(data: pa.Table, *, feature: Column, deviations: Positive = 3) -> Added:
        """The first paragraph is its summary."""

Positional parameters are input tables. The others are options, checked against their [types](options.py), and SQL must
not reserve their names. The fields of a dataclass count as options each, so that operators can share them. `progress`
is filled in by the caller, and raises if the user has stopped the work. `**options` takes all that are left, to pass on
to another operator. It returns a `pa.Table`, or [`Added` or `Rowwise`](tables.py); with `Rowwise`, its last input comes
without rows. A clusterer returns [`Clustered`](clustering/cloud.py), and names `PLACEMENT` as its learner.
'''

import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any, NamedTuple, TypeVar, get_type_hints

import pyarrow as pa

from rolap.errors import MiningError, suggestion
from rolap.mining.options import Column, Mismatch, checked, described, names_columns, spelled
from rolap.mining.tables import Rowwise
from rolap.progress import Progress
from rolap.quoting import fold

F = TypeVar("F", bound=Callable[..., Any])

_registered: dict[str, "Operator"] = {}


class Option(NamedTuple):
    kind: Any
    default: Any = MISSING
    group: str | None = None  # the parameter whose dataclass it is a field of


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    learner: str | None
    reads_only_named: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def manual(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def summary(self) -> str:
        return " ".join(self.manual.partition("\n\n")[0].split())

    @cached_property
    def inputs(self) -> list[str]:
        return [name for name, given in self._parameters.items() if given.kind is given.POSITIONAL_OR_KEYWORD]

    @property
    def streams(self) -> bool:
        return self._hints["return"] is Rowwise

    @property
    def adds_columns(self) -> bool:
        return self._hints["return"] is not pa.Table

    @property
    def passes_options_on(self) -> bool:
        return any(given.kind is given.VAR_KEYWORD for given in self._parameters.values())

    @cached_property
    def options(self) -> dict[str, Option]:
        """Those that must be given first, and those that all operators have last."""
        options: dict[str, Option] = {}
        for name, given in self._parameters.items():
            if is_dataclass(kind := self._hints[name]):
                hints = get_type_hints(kind, include_extras=True)
                options |= {field.name: Option(hints[field.name], field.default, name) for field in fields(kind)}
            elif given.kind is given.KEYWORD_ONLY and name != "progress":
                options[name] = Option(kind, MISSING if given.default is given.empty else given.default)
        options = dict(sorted(options.items(), key=lambda item: item[1].default is not MISSING))
        if self.inputs:
            options["partition_by"] = Option(list[Column] | None, None)
        if self.adds_columns:
            options["prefix"] = Option(str, "")
        return options

    @property
    def signature(self) -> str:
        options = [
            f"{name} := {'...' if option.default is MISSING else spelled(option.default)}"
            for name, option in self.options.items()
        ]
        return f"{self.name}({', '.join([*self.inputs, *options, *['...'] * self.passes_options_on])})"

    def misuse(self, problem: str) -> MiningError:
        return MiningError(f"{problem}\nUsage: {self.signature}")

    def check(self, given: Mapping[str, Any], columns: Sequence[str]) -> dict[str, Any]:
        """The options that were given, as the function wants them. NULL stands for the default."""
        options: dict[str, Any] = {}
        for name, value in given.items():
            if option := self.options.get(fold(name)):
                try:
                    options |= {} if value is None else {fold(name): checked(value, option.kind, columns)}
                except Mismatch as hint:
                    wanted = described(option.kind)
                    raise self.misuse(f"{name} takes {wanted}, not {spelled(value)[:80]}.{hint}") from None
            elif self.passes_options_on:
                options[fold(name)] = value
            else:
                raise self.misuse(f"{self.name} has no option {name!r}.{suggestion(name, self.options)}")
        for name, option in self.options.items():
            if option.default is MISSING and name not in options:
                raise self.misuse(f"{self.name} needs the option {name}: {described(option.kind)}.")
        return options

    def reads(self, options: Mapping[str, Any], columns: Sequence[str]) -> list[str]:
        """The columns of its last input that it needs, given checked options."""
        if self.adds_columns or self.passes_options_on or not (self.reads_only_named or options.get("features")):
            return list(columns)
        if not self.named_columns({**options, "partition_by": None}):
            return list(columns)
        named = self.named_columns(options)
        return [column for column in columns if column in named]

    def named_columns(self, options: Mapping[str, Any]) -> set[str]:
        values = [options.get(name) for name, option in self.options.items() if names_columns(option.kind)]
        return {column for value in values for column in ([value] if isinstance(value, str) else value or ())}

    def apply(self, inputs: Sequence[pa.Table], options: Mapping[str, Any], progress: Progress) -> Any:
        """Call the function with checked options, among which partition_by and prefix are not."""
        arguments: dict[str, Any] = {"progress": progress} if "progress" in self._parameters else {}
        groups: dict[str, dict[str, Any]] = {option.group: {} for option in self.options.values() if option.group}
        for name, value in options.items():
            group = self.options[name].group if name in self.options else None
            (groups[group] if group else arguments)[name] = value
        return self.function(*inputs, **arguments, **{name: self._hints[name](**groups[name]) for name in groups})

    def call(self, inputs: Sequence[pa.Table], given: Mapping[str, Any], progress: Progress) -> Any:
        """Run it for another operator, with the options that were passed on."""
        return self.apply(inputs, self.check(given, inputs[-1].column_names), progress)

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)


def operator(*, learner: str | None = None, reads_only_named: bool = False) -> Callable[[F], F]:
    """Make a function a table function of the same name.

    `learner` is the module that [puts to use](model.py) the models that name this operator as their algorithm.
    `reads_only_named` spares it the columns of its last input that no option names.
    """

    def register(function: F) -> F:
        _registered[function.__name__] = Operator(function, learner, reads_only_named)
        return function

    return register


@cache
def operators() -> Mapping[str, Operator]:
    package = import_module("rolap.mining.operators")
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
    return _registered
