"""The entry point: the list of commands, and how an error reaches the user."""

import os
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import bingped
from bingped.errors import BingpedError
from bingped.frames.urls import redact_urls

from .ablate import ablate
from .bench import bench
from .compile import compile_kernels
from .console import console
from .demo import demo
from .detect import detect
from .evaluate import evaluate
from .export import export
from .extract import extract
from .job_options import JobCommand
from .sweep import sweep
from .track import track
from .train import app as train


class _CommandGroup(TyperGroup):
    """Turns a BingpedError or OSError into one line and exit status 1.

    It also hides the secrets of any URL that a message repeats.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Typer ends quietly.
        except (BingpedError, OSError) as error:
            console.log_message(f"error: {redact_urls(str(error), ctx.meta['arguments'])}")
            raise typer.Exit(1) from error
        except Exception as error:
            if hasattr(error, "format_message"):  # A usage error, whose class Typer does not export.
                vars(error)["message"] = redact_urls(vars(error)["message"], ctx.meta["arguments"])
            raise


app = typer.Typer(
    cls=_CommandGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"bingped {bingped.__version__}")
        raise typer.Exit


@app.callback()
def configure_libraries(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Fast pedestrian proposals and detections on one CPU core.

    \b
    Example:
      bingped extract photos/ -o boxes.jsonl
    """
    # Jobs spread frames over the cores, so libraries get one thread. They read these when imported.
    if context.invoked_subcommand != "train":
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # Our messages name the file; its own do not.


# Commands, in the order that --help lists them.
app.command(cls=JobCommand)(extract)
app.command(cls=JobCommand)(detect)
app.command(cls=JobCommand)(track)
app.command()(demo)
app.command()(evaluate)
app.command()(sweep)
app.command()(ablate)
app.command()(bench)
app.command()(export)
app.command("compile")(compile_kernels)
app.add_typer(train, name="train")


def main() -> None:
    """Run the `bingped` command."""
    app(prog_name="bingped")
