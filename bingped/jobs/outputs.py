"""Writing a job's files without replacing an earlier output that must be kept."""

import os
from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from bingped.jobs.job import Job
from bingped.results import FrameResult
from bingped.runtime.files import find_unused_path, is_device, write_atomically
from bingped.runtime.progress import Progress
from bingped.writers import encode_results, write_results, writes_directory

if TYPE_CHECKING:
    from bingped.frames.streams import Stream

# The formats that can be appended to: how such a file starts, and whether its first line is a header.
_APPENDABLE = {"jsonl": (b'{"source":', False), "csv": (b"source,frame,x1,y1,x2,y2,score\n", True)}


class Outputs:
    """Writes a job's files. `failed` holds the indices of the sources that failed, and grows as it runs."""

    def __init__(self, job: Job, stream: Stream | None, failed: Collection[int], progress: Progress) -> None:
        self._job, self._stream, self._failed, self._log_message = job, stream, failed, progress.log_message

    def resolve_destination(self, path: Path, source_index: int | None = None) -> Path:
        """Where a new output goes: `path`, or another name if the file at `path` must be kept.

        It is kept if the input is live, since its earlier frames cannot be read again, or if this run is
        incomplete. With `source_index`, only a failure of that source makes the run incomplete.
        """
        if self._job.overwrite or not _has_content(path):
            return path
        failed = bool(self._failed) if source_index is None else source_index in self._failed
        if self._stream and self._stream.live:
            other_path, reason = find_unused_path(path, "new"), "a stream's job replaces nothing"
        elif failed or (self._stream and self._stream.stopped):
            other_path, reason = find_unused_path(path, "partial"), "this run is incomplete"
        else:
            return path
        self._log_message(f"{path} is kept as it was, since {reason}. This run's is {other_path}.")
        return other_path

    def write_results(self, results: Iterable[FrameResult], format: str) -> None:
        """Write the job's main output. For a live stream, a single file is written in place."""
        path = self._job.output
        if path and self._stream and self._stream.live and not writes_directory(format):
            self._write_in_place(encode_results(results, format), path, format)
        else:
            write_results(
                results, path, format, overwrite=self._job.overwrite, destination=self.resolve_destination
            )

    def write(self, path: Path, chunks: Iterable[bytes]) -> None:
        """Write another file of the job. It appears only when it is complete."""
        with (
            write_atomically(path, self.resolve_destination) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            file.writelines(chunks)

    def _write_in_place(self, chunks: Iterable[bytes], path: Path, format: str) -> None:
        """Flush each frame, so that the file can be watched and a power cut loses little."""
        chunks, mode = iter(chunks), "wb"
        # Ids start again with each run, so one file must not hold those of two.
        if format in _APPENDABLE and not (self._job.overwrite or self._job.track) and _has_content(path):
            start, has_header = _APPENDABLE[format]
            with path.open("rb") as file:
                line = file.readline(1 << 20)
                file.seek(-1, os.SEEK_END)
                if line.startswith(start) and b',"ids":' not in line:
                    self._log_message(f"Adding to {path}. Frames count from 0 again.")
                    if has_header:
                        next(chunks)
                    chunks, mode = chain([] if file.read() == b"\n" else [b"\n"], chunks), "ab"
        with (path if mode == "ab" else self.resolve_destination(path)).open(mode) as file:
            for chunk in chunks:
                file.write(chunk)
                file.flush()


def _has_content(path: Path) -> bool:
    return path.is_dir() or (path.exists() and not is_device(path) and path.stat().st_size > 0)
