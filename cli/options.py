"""Options that several commands have, and how a command takes a whole group of them."""

import functools
import inspect
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Option


def make_option(metavar: str, help: str, *names: str, **limits: Any) -> Any:
    """A Typer option whose default is not shown. `limits` are further arguments of `typer.Option`."""
    return Option(*names, metavar=metavar, help=help, show_default=False, **limits)


Images = Annotated[Path | None, make_option("DIR", "Where a data set's images are.")]
Person = Annotated[
    list[str] | None,
    make_option("NAME", "The labels' class for a person, if not person or pedestrian. Repeatable."),
]
SubsetName = Annotated[
    str | None, make_option("NAME", "Who counts, and by default the same, as in `evaluate`.")
]
TimedFrames = Annotated[int, Option(metavar="N", min=1, help="Evenly spread frames to take times on.")]


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter. Typer sees the fields instead.

    `--help` lists the first group's inputs and output, then the command's other options, then the rest.
    """
    parameters = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(parameter.annotation).parameters
        for name, parameter in parameters.items()
        if hasattr(parameter.annotation, "__dataclass_fields__")
    }

    @functools.wraps(command)
    def call_with_groups(**values: Any) -> None:
        instances = {
            name: parameters[name].annotation(**{field: values.pop(field) for field in fields})
            for name, fields in groups.items()
        }
        command(**instances, **values)

    (inputs, output, *others), *later_groups = (
        list(groups[name].values()) if name in groups else [parameter]
        for name, parameter in parameters.items()
    )
    ordered = [inputs, output, *chain.from_iterable(later_groups), *others]
    call_with_groups.__signature__ = inspect.Signature(ordered)  # type: ignore[attr-defined]
    call_with_groups.__annotations__ = {parameter.name: parameter.annotation for parameter in ordered}
    return call_with_groups
