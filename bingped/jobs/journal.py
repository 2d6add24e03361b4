"""The journal of finished frames, from which an interrupted job resumes.

A resumed job replays the journal into a new writer and continues, so every format gets the bytes of an
uninterrupted run without support from its writer. The file is one line of JSON that identifies the job,
then one record for each frame. A record carries its length and checksum, so a torn one ends the replay.
"""

import errno
import hashlib
import io
import json
import math
import os
import struct
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

import bingped
from bingped.boxes import Boxes
from bingped.errors import BingpedError
from bingped.frames.source import Source
from bingped.jobs.job import Job
from bingped.jobs.tasks import Outcome, make_result
from bingped.runtime.progress import Progress

# Without --resume, a journal that took longer to write is not discarded.
_MAX_DISCARDED_SECONDS = 60
_MAGIC = b'{"bingped journal": 1'
_RECORD_PREFIX = struct.Struct("<II")  # The record's length and CRC-32.
# Source index, frame, time or NaN, width, height, number of boxes, checkpoint size in bytes.
_FRAME_HEADER = struct.Struct("<qqdIIII")


class Journal:
    """The file `OUTPUT.resume`, which exists while a job runs. Exhaust `replay_outcomes` before appending."""

    def __init__(self, job: Job, format: str, sources: Sequence[Source], region: str) -> None:
        assert job.output is not None
        self.output, self.path = job.output, Path(f"{job.output.resolve()}.resume")
        self._sources, self._has_ids, self._is_joined = sources, job.track, job.join
        self._failures: list[tuple[int, str]] = []
        self._file = self.path.open("a+b", buffering=1 << 14)
        try:
            self._initialize_file(_describe_job(job, format, sources, region), job.resume)
        except BaseException:
            self._file.close()
            raise
        self._header_size = self._file.tell()

    def replay_outcomes(self) -> Iterator[Outcome]:
        """Yield the recorded outcomes, and truncate the file after them.

        Tracking can continue only from a checkpoint or the start of a video, so later frames are discarded.
        """
        valid_size, previous_index = self._header_size, None
        for start, end, record in self._read_records(os.fstat(self._file.fileno()).st_size):
            index, *_, checkpoint_size = _FRAME_HEADER.unpack_from(record)
            if checkpoint_size or not self._has_ids:
                valid_size = end
            elif index != previous_index and not self._is_joined:
                valid_size = start
            previous_index = index
        for _, _, record in self._read_records(valid_size):
            yield from self._decode_record(record)
        self._file.truncate(valid_size)
        self._file.seek(valid_size)

    def append_outcome(self, outcome: Outcome) -> None:
        """Record one outcome. A failure is stored with the next frame, so one at the end is retried."""
        index, result, checkpoint = outcome.source_index, outcome.result, outcome.checkpoint
        if isinstance(result, str):
            self._failures.append((index, result))
            return
        boxes, seconds = result.boxes, math.nan if result.time is None else result.time
        header = _FRAME_HEADER.pack(
            index, result.frame, seconds, result.width, result.height, len(boxes), len(checkpoint)
        )
        ids = b"" if boxes.ids is None or not self._has_ids else boxes.ids.tobytes()
        failures = json.dumps(self._failures).encode() if self._failures else b""
        record = b"".join([header, boxes.xyxy.tobytes(), boxes.scores.tobytes(), ids, checkpoint, failures])
        self._file.write(_RECORD_PREFIX.pack(len(record), zlib.crc32(record)) + record)
        self._failures.clear()

    def close(self, *, finished: bool) -> bool:
        """Close the file. It stays only if an unfinished job left frames in it. Returns whether it does."""
        with suppress(OSError):  # On a full disk, the records that were written are still valid.
            self._file.close()
        if finished or not self.path.exists() or self.path.stat().st_size <= self._header_size:
            self.path.unlink(missing_ok=True)
        return self.path.exists()

    def _read_records(self, size: int) -> Iterator[tuple[int, int, bytes]]:
        """Yield the start, end and bytes of each intact record in the file's first `size` bytes."""
        start = self._file.seek(self._header_size)
        while len(prefix := self._file.read(_RECORD_PREFIX.size)) == _RECORD_PREFIX.size:
            length, checksum = _RECORD_PREFIX.unpack(prefix)
            is_complete = (
                length >= _FRAME_HEADER.size and (end := start + _RECORD_PREFIX.size + length) <= size
            )
            if not is_complete or zlib.crc32(record := self._file.read(length)) != checksum:
                return
            yield start, end, record
            start = end

    def _decode_record(self, record: bytes) -> Iterator[Outcome]:
        read = io.BytesIO(record).read
        index, frame, seconds, width, height, box_count, checkpoint_size = _FRAME_HEADER.unpack(
            read(_FRAME_HEADER.size)
        )
        xyxy, scores = (np.frombuffer(read(4 * columns * box_count), np.float32) for columns in (4, 1))
        ids = np.frombuffer(read(8 * box_count), np.int64) if self._has_ids else None
        checkpoint = read(checkpoint_size)
        yield from (Outcome(*failure) for failure in json.loads(read() or b"[]"))
        boxes, seconds = Boxes(xyxy.reshape(-1, 4), scores, ids), None if math.isnan(seconds) else seconds
        yield Outcome(
            index,
            make_result(self._sources[index], frame, seconds, (width, height), boxes),
            checkpoint=checkpoint,
        )

    def _initialize_file(self, identity: dict[str, object], resume: bool) -> None:
        self._file.seek(0)
        line = self._file.readline(1 << 16)
        try:
            stored = json.loads(line) if line.endswith(b"\n") else None
        except ValueError:
            stored = False
        if stored is False or not _MAGIC.startswith(line[: len(_MAGIC)]):
            raise BingpedError(f"{self.path}: is damaged, or not a bingped journal; move it away")
        if stored and resume:
            if changed := [key for key in identity if stored.get(key) != identity[key]]:
                raise BingpedError(
                    f"cannot resume: since the job began, these have changed: {', '.join(changed)}. "
                    f"Restore them, or delete {self.path} to start again"
                )
            return
        if stored and self.path.stat().st_mtime - stored.get("began", 0) > _MAX_DISCARDED_SECONDS:
            raise BingpedError(
                f"{self.path} holds an unfinished job: add --resume to finish it, or delete it to start again"
            )
        self._file.truncate(0)
        self._file.seek(0)
        self._file.write(
            json.dumps({"bingped journal": 1, "began": time.time(), **identity}).encode() + b"\n"
        )
        self._file.flush()


@contextmanager
def record_job(journal: Journal, progress: Progress) -> Iterator[None]:
    """Delete the journal if the block succeeds. If it fails, log how to resume."""
    try:
        yield
    except BaseException as error:
        if journal.close(finished=False):
            progress.log_message(f"Finished work is kept in {journal.path}. Add --resume to continue.")
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise BingpedError(f"{journal.output}: no room to write it ({error.strerror})") from error
        raise
    journal.close(finished=True)


def _describe_job(job: Job, format: str, sources: Sequence[Source], region: str) -> dict[str, object]:
    """Everything that the output depends on, under the names that the error for a change uses."""
    inputs = hashlib.sha256()
    for source in sources:
        inputs.update(ascii(source).encode())
        for path in source.files or [source.path]:
            with suppress(OSError):
                status = os.stat(path)  # noqa: PTH116 - a Path for each file would triple the time.
                inputs.update(b"%d %d" % (status.st_size, status.st_mtime_ns))
    span = job.span
    options = {"format": format, "every": span.every, "start": span.start, "end": span.end, "draw": job.draw}
    options |= {"rotate": job.rotate, "join": job.join}
    return {
        "the command": job.track,
        "--region or --exclude": region,
        "the bingped version": bingped.__version__,
        "the input files": inputs.hexdigest(),
        "the model": [hashlib.sha256(path.read_bytes()).hexdigest() for path in job.models],
        **{f"--{name.replace('_', '-')}": str(value) for name, value in {**options, **job.settings}.items()},
    }
