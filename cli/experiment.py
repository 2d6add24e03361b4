"""The options that `sweep`, `ablate` and `bench` share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from .console import console
from .options import Images, Person, SubsetName, TimedFrames, make_option

if TYPE_CHECKING:
    from bingped.datasets import Dataset
    from bingped.experiments.report import ExperimentReport, Outputs

Jobs = Annotated[
    int | None, make_option("N", "Frames to work on at once. Default: all cores.", "--jobs", "-j", min=1)
]
MinHeight = Annotated[float | None, make_option("PIXELS", "The smallest person to search for, from 20 up.")]


@dataclass(frozen=True)
class ExperimentOptions:
    """Each field is a command's option; see `expand_option_groups`."""

    dataset: Annotated[
        str,
        Argument(
            metavar="DATASET", help="Labelled images: a file or directory, or a split like caltech:test."
        ),
    ]
    output: Annotated[
        Path | None,
        make_option(
            "DIR", "Write the page, its tables as CSV and LaTeX, and its plots here.", "--output", "-o"
        ),
    ] = None
    table: Annotated[Path | None, make_option("PATH", "Write the main table: .csv, .md or .tex.")] = None
    plot: Annotated[Path | None, make_option("PATH", "Draw the plots side by side: .png, .svg or .pdf.")] = (
        None
    )
    curves: Annotated[str | None, make_option("NAME,...", "Draw only these of the plots named above.")] = None
    name: Annotated[
        list[str] | None, make_option("TEXT", "What to call a method; repeat it in the order of the table.")
    ] = None
    title: Annotated[str | None, make_option("TEXT", "Above the page and the plots; '' for none.")] = None
    subset: SubsetName = None
    images: Images = None
    person: Person = None
    every: Annotated[int, make_option("N", "Take every Nth frame of the data set.", min=1)] = 1
    timed_frames: TimedFrames = 20

    def load_dataset(self) -> Dataset:
        """The data set that the options name."""
        from bingped.datasets import load_dataset

        return load_dataset(self.dataset, self.images, person=self.person or ())[:: self.every]

    def build_keywords(self) -> dict[str, Any]:
        """The keyword arguments that every experiment takes."""
        names = self.name or ()
        return {"names": names, "subset": self.subset, "timed_frames": self.timed_frames, "progress": console}

    def build_outputs(self, stem: str) -> Outputs:
        """The files to write. Those in the output directory have names that start with `stem`."""
        from bingped.experiments.report import Outputs

        return Outputs(stem, self.output, self.table, self.plot, self.curves)

    def write_report(self, report: ExperimentReport, outputs: Outputs) -> None:
        """Write the files, and print the page."""
        if self.title is not None:
            report = replace(report, title=self.title)
        try:
            outputs.write(report)
        finally:  # Print the figures even if the disk is full.
            print(report.format_markdown())
