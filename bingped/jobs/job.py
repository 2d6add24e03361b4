"""The options of a job."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bingped.errors import BingpedError
from bingped.frames.frame_range import FrameRange, Position, parse_position

# In seconds: how long an id must last to be counted, and the time that a row of `--counts` covers.
DEFAULT_MIN_DURATION, DEFAULT_INTERVAL = 1.0, 60.0


@dataclass(frozen=True)
class Job:
    """The options of `bingped extract`, `detect` and `track`. `jobs=None` is all cores.

    `models` are the model files and `settings` the options that they were loaded with. A resumed job checks
    that neither has changed. `draw_top` is the number of proposals to draw; None draws and counts people.
    """

    inputs: Sequence[str | Path]
    output: Path | None = None
    format: str | None = None
    images: Path | None = None
    every: int = 1
    start: Position | str = 0
    end: Position | str | None = None
    fps: float | None = None
    rotate: int = 0
    region: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    draw: Path | None = None
    draw_top: int | None = None
    track: bool = False
    online: bool = False
    join: bool = False
    lines: Mapping[str, Any] = field(default_factory=dict)
    zones: Mapping[str, Any] = field(default_factory=dict)
    min_duration: float = DEFAULT_MIN_DURATION
    interval: float = DEFAULT_INTERVAL
    people: Path | None = None
    counts: Path | None = None
    jobs: int | None = None
    cluster: str | None = None
    resume: bool = False
    overwrite: bool = False
    reconnect: float | None = None
    models: Sequence[Path] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    span: FrameRange = field(init=False)

    def __post_init__(self) -> None:
        end = None if self.end is None else parse_position(self.end)
        object.__setattr__(self, "span", FrameRange(parse_position(self.start), end, self.every))
        if self.jobs is not None and self.jobs < 1:
            raise BingpedError("--jobs must be 1 or more")
        if self.reconnect is not None and not self.reconnect >= 0:
            raise BingpedError("--reconnect must be 0 or more seconds")
        if any(re.match(r"\w\w+:/", str(path)) for path in self.outputs):
            raise BingpedError("results and drawings are written to files, not to URLs")
        for name, path in (("--people", self.people), ("--counts", self.counts)):
            if path and path.suffix.lower() not in (".csv", ""):
                raise BingpedError(f"{name} {path}: it is written as CSV, so end its name in .csv")
        if self.counts and not (self.lines or self.zones):
            raise BingpedError("--counts needs at least one --line or --zone")
        if self.join and (self.span.start or self.span.end is not None):
            raise BingpedError("--join takes whole files, so it cannot be combined with --start or --end")
        if self.cluster and self.jobs:
            raise BingpedError("--jobs has no effect with --cluster; give `dask worker` --nworkers instead")

    @property
    def outputs(self) -> list[Path]:
        """Every file or directory that the job writes."""
        return [path for path in (self.output, self.people, self.counts, self.draw) if path]
