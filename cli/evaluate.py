"""`bingped evaluate`."""

import json
import math
import os
import re
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bingped.errors import BingpedError

from .console import console
from .options import Images, Person, make_option

if TYPE_CHECKING:
    from bingped.datasets import Dataset


def evaluate(
    truth: Annotated[
        str,
        Argument(metavar="TRUTH", help="The labels: a file or directory, or a split such as caltech:train."),
    ],
    results: Annotated[
        list[Path],
        Argument(metavar="RESULTS", help="COCO results, JSON Lines, CSV, or a benchmark's or YOLO's text."),
    ],
    protocol: Annotated[
        str | None,
        make_option("NAME", "Such as caltech, citypersons or kaist. Default: the labels' own."),
    ] = None,
    subset: Annotated[
        list[str] | None,
        make_option(
            "NAME,...", "Such as All, Occ=heavy or Labelled, or 'every'. Default: the protocol's default."
        ),
    ] = None,
    every: Annotated[
        int, Option(metavar="N", min=1, help="Score every Nth labelled frame, as `detect --every N` takes.")
    ] = 1,
    score: Annotated[
        float | None,
        make_option("SCORE", "Give precision, recall and mistakes for boxes that score this or more."),
    ] = None,
    interval: Annotated[
        bool, Option("--interval", help="Add 95% intervals: of each miss rate, and of its gap to the first.")
    ] = False,
    budgets: Annotated[
        str | None, make_option("N,...", "Boxes per image, for recall. Default: 10,100,1000.")
    ] = None,
    iou: Annotated[float, Option(min=0.01, max=1, help="IoU of the recall by height and in the plot.")] = 0.5,
    as_json: Annotated[bool, Option("--json", help="Print one object per result file and subset.")] = False,
    name: Annotated[
        list[str] | None, make_option("TEXT", "What to call a method; repeat it in the order of RESULTS.")
    ] = None,
    title: Annotated[str | None, make_option("TEXT", "Above the plots and tables; '' for none.")] = None,
    table: Annotated[
        list[Path] | None, make_option("PATH", "Write the table: .csv, .md or .tex. Repeatable.")
    ] = None,
    plot: Annotated[
        Path | None, make_option("PATH", "Draw each subset's curves: .png, .svg or .pdf.")
    ] = None,
    curves: Annotated[
        str | None, make_option("NAME,...", "Draw only these of miss-rate, precision-recall and recall.")
    ] = None,
    mistakes: Annotated[
        Path | None, make_option("PATH", "Draw the worst misses and false positives: .png, .jpg or .pdf.")
    ] = None,
    category: Annotated[
        str | None, make_option("ID,...", "The results' class for a person: an id or a name.")
    ] = None,
    person: Person = None,
    images: Images = None,
    image_size: Annotated[
        str | None, make_option("WxH", "The size of all images, for YOLO text without them.")
    ] = None,
) -> None:
    """Score any method's results: miss rate, AP and proposal recall, and for tracks IDF1, MOTA and HOTA.

    \b
    Examples:
      bingped evaluate annotations.json a.json b.json --plot curves.png
      bingped evaluate annotations.json a.json b.json --name Ours --name YOLO --interval --table t.tex
      bingped evaluate MOT16/train tracks/
    """
    from bingped.datasets import check_sizes, load_dataset
    from bingped.evaluation import Report, choose_subsets
    from bingped.evaluation.comparison import DECIMALS, format_summaries, make_table_rows
    from bingped.evaluation.report import BUDGETS, summarize_tracking
    from bingped.evaluation.tracking import has_track_labels
    from bingped.results.files import DeclaredSizes, expand_method_directories, read_result_file
    from bingped.results.loading import match_results
    from bingped.runtime.tables import check_table_path, map_display_names, write_table

    counts = BUDGETS if budgets is None else _parse_integers(budgets, "--budgets", "10,100,1000")
    width, height = (
        _parse_integers(image_size, "--image-size", "1920x1080", count=2) if image_size else (0, 0)
    )
    if score is not None and not math.isfinite(score):
        raise BingpedError("--score needs a finite number")
    if curves is not None and not plot:
        raise BingpedError("--curves chooses what is drawn, so it needs --plot")
    if title is not None and not (plot or table or mistakes):
        raise BingpedError("--title needs --plot, --table or --mistakes")
    tables, image_paths = table or [], [path for path in (plot, mistakes) if path]
    for path in tables:
        check_table_path(path)
    if image_paths:
        from bingped.evaluation.plots import check_plot_path, choose_plots, plot_reports

        plots = choose_plots(curves)
        for path in image_paths:
            check_plot_path(path)

    sizes = DeclaredSizes(results, (width, height) if image_size else None)
    dataset = load_dataset(truth, images, sizes=sizes, person=person or ())
    _check_outputs(
        [*tables, *image_paths], [Path(truth), *results, *(sample.path for sample in dataset.samples)]
    )
    results = [path for argument in results for path in expand_method_directories(argument, dataset)]
    names = _shorten_paths(results)
    if name:
        if len(set(names)) < len(names):
            raise BingpedError("a result file is given twice")
        names = list(map_display_names(names, name).values())
    files = (read_result_file(path, dataset.keypoint_cells) for path in results)
    first_file = next(files)
    if every > 1:
        dataset = _select_frames(dataset, every, per_video=first_file.has_track_ids)
    subsets = choose_subsets(dataset, ",".join(subset or []), protocol)
    check_sizes(dataset)
    if mistakes and not any(sample.path.is_file() for sample in dataset.samples):
        raise BingpedError(f"--mistakes needs the images, such as {dataset.samples[0].path}; give --images")
    detections = [match_results(file, dataset, category, sizes) for file in chain([first_file], files)]

    reports = [
        [
            Report.from_results(method, dataset, boxes, subset_rules)
            for method, boxes in zip(names, detections, strict=True)
        ]
        for subset_rules in subsets
    ]
    # With --interval, each file after the first is compared with the first.
    summaries = [
        [
            r.summarize(counts, iou, interval, score, row[0] if interval and i else None)
            for i, r in enumerate(row)
        ]
        for row in reports
    ]
    for index, boxes in enumerate(detections):
        if any(frame.ids is not None for frame in boxes):
            tracking = summarize_tracking(dataset, boxes) if has_track_labels(dataset) else None
            for row in summaries:
                if tracking:
                    row[index]["tracking"] = tracking
                else:
                    row[index]["notes"].append("its track ids are not scored, since the labels have none")
    if as_json:
        for path, summary in (pair for row in summaries for pair in zip(results, row, strict=True)):
            print(json.dumps({**summary, "results": str(path), "name": summary["results"]}))
            for note in summary["notes"]:
                console.log_message(f"note: {path}: {note}")
    else:
        print("\n\n\n".join(format_summaries(row, iou) for row in summaries))
    for path in tables:
        write_table(path, make_table_rows(summaries, iou if budgets else None), DECIMALS, title or "")
    if plot:
        plot_reports(plot, reports, iou, plots, title)
    if mistakes:
        from bingped.evaluation.error_sheet import draw_sheet

        methods = {
            report.name: (boxes, report.curve) for report, boxes in zip(reports[0], detections, strict=True)
        }
        draw_sheet(mistakes, dataset, methods, score, title or "")


def _select_frames(dataset: Dataset, every: int, per_video: bool) -> Dataset:
    """Keep every `every`th frame: of each video, as `track` does, or of the data set, as `detect` does."""
    if per_video and all(sample.tracks is not None for sample in dataset):
        return dataset.select_samples(
            s for s in dataset if s.video_frame and s.video_frame.number % every == 0
        )
    return dataset[::every]


def _check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    from bingped.writers import check_not_label_file

    if len({path.resolve() for path in outputs}) < len(outputs):
        raise BingpedError("two outputs have the same path")
    for output in filter(Path.exists, outputs):
        if any(path.exists() and path.samefile(output) for path in inputs):
            raise BingpedError(f"{output}: is also an input; choose another output")
        check_not_label_file(output, "choose another output")


def _parse_integers(text: str, name: str, example: str, count: int | None = None) -> list[int]:
    numbers = re.split(r"[\s,x]+", text.strip().lower())
    if not all(number.isdecimal() and int(number) for number in numbers) or count not in (None, len(numbers)):
        raise BingpedError(f"{name} needs integers above 0, such as {example}; got {text!r}")
    return list(map(int, numbers))


def _shorten_paths(paths: list[Path]) -> list[str]:
    """The paths without the directories that they share."""
    shared = os.path.commonpath([path.absolute().parent for path in paths])
    return [str(path.absolute().relative_to(shared)) for path in paths]
