"""Checks that run before a job starts, so that it neither fails late nor overwrites its inputs."""

import os
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

from bingped.boxes import Boxes
from bingped.datasets import is_dataset
from bingped.errors import BingpedError
from bingped.frames.source import Source
from bingped.jobs.job import Job
from bingped.jobs.tasks import make_result
from bingped.runtime.files import check_writable, is_device
from bingped.writers import check_keys, check_not_label_file


def is_resumable(job: Job, sources: Sequence[Source]) -> bool:
    """Whether the job can keep a journal. That needs inputs that can be read again, and an output file."""
    return job.output is not None and not is_device(job.output) and not _has_unseekable_source(sources)


def check_options(job: Job, sources: Sequence[Source]) -> None:
    """Reject options that do not suit these sources."""
    if job.resume and not is_resumable(job, sources):
        raise BingpedError("--resume needs files as input, and an output named with -o")
    if job.cluster and _has_unseekable_source(sources):
        raise BingpedError("a camera, stream or pipe has one reader, so it cannot run on a cluster")
    if job.reconnect is not None and sources[0].kind != "stream":
        raise BingpedError("--reconnect is for a camera or stream, but the inputs are files")


def check_outputs(job: Job, sources: Sequence[Source], format: str) -> None:
    """Try `format` on an empty first frame of each source, and check that no output would replace labels."""
    empty_boxes, start = Boxes.empty(), job.span.start if isinstance(job.span.start, int) else 0
    frames = (
        make_result(
            source, (source.frame or 0) if source.kind == "still" else start, None, (1, 1), empty_boxes
        )
        for source in sources
    )
    check_keys(frames, format, None if job.overwrite else job.output)
    for path in () if job.overwrite else job.outputs:
        check_not_label_file(path)
    if job.people:
        check_writable(job.people)


def check_inputs_are_safe(
    job: Job, sources: Sequence[Source], masks: Sequence[Path], drawn_paths: Iterable[Path]
) -> None:
    """Reject a job that would overwrite one of its inputs, or write two outputs to one file.

    Files are compared by device and inode, so links and other spellings of a path are caught too.
    """
    outputs = job.outputs
    for first, second in combinations(outputs, 2):
        is_shared_directory = second is job.draw and not second.suffix
        if first.resolve() == second.resolve() and not is_shared_directory and not is_device(first):
            raise BingpedError(f"{first}: is named for two outputs")
    existing = {
        key: path for paths in (drawn_paths, outputs) for path in paths if (key := _get_file_identity(path))
    }
    if not existing:
        return
    for paths in (job.inputs, job.models, masks, (source.path for source in sources)):
        for path in paths:
            if conflict := existing.get(_get_file_identity(path) or (0, 0)):
                raise BingpedError(f"{conflict}: is also an input; choose another output")
    if job.output and job.output.exists() and any(source.image_id is not None for source in sources):
        # A data set named by its directory, or as PATH:SPLIT, has label files that are not in `job.inputs`.
        roots = {
            Path(root).resolve()
            for name in map(str, job.inputs)
            for root in (name, name.rpartition(":")[0])
            if root
        }
        output = job.output.resolve()
        if not roots.isdisjoint([output, *output.parents]) and is_dataset(output):
            raise BingpedError(f"{job.output}: holds labels of the input data set; choose another output")


def _has_unseekable_source(sources: Sequence[Source]) -> bool:
    return any(source.kind == "stream" or source.piped for source in sources)


def _get_file_identity(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each file would triple the time.
    except OSError:
        return None
    return status.st_dev, status.st_ino
