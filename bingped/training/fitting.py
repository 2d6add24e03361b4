"""The one loop that trains every network, with checkpoints and a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bingped.errors import BingpedError
from bingped.runtime.files import write_atomically
from bingped.runtime.parallel import chain_in_threads, get_cpu_count
from bingped.training.acceleration import GraphedStep, move_to_device
from bingped.training.context import Arrays, RunContext
from bingped.training.optimizer import build_optimizers

_CHECKPOINT_SECONDS = 60


def select_device(name: str) -> str:
    """torch's name for the device `name`, which is auto, cpu, cuda or mps."""
    availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return next(device for device, is_available in availability.items() if is_available)
    if not availability.get(name):
        raise BingpedError(f"device '{name}' is not available to torch on this machine")
    return str(name)


def copy_weights(network: nn.Module) -> Arrays:
    """Copies of the network's weights, by torch's names."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Arrays) -> None:
    """Load `weights`, as `copy_weights` returns them, into `network`."""
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})


def interpolate_weights(network: nn.Module, old: Arrays, old_fraction: float) -> None:
    """Interpolate a fine-tuned `network` with its `old` weights, which reduces forgetting."""
    new = copy_weights(network)
    load_weights(network, {name: new[name] + old_fraction * (old[name] - new[name]) for name in new})


def export_weights(networks: dict[str, nn.Module]) -> Arrays:
    """The float16 weights that fine-tuning starts from. Inference needs only the graphs."""
    return {
        f"{prefix}/{name}": array.astype(np.float16) if array.ndim > 1 else array
        for prefix, network in networks.items()
        for name, array in copy_weights(network).items()
    }


def initialize_network[Module: nn.Module](
    context: RunContext, build: Callable[[], Module], weights: Arrays | None = None
) -> Module:
    """Build a network with `weights`, or else with seeded random ones. torch's global seed is restored."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(context.seed)
        network = build()
    if weights is not None:
        try:
            load_weights(network, weights)
        except RuntimeError as error:
            raise BingpedError(
                "the model to fine-tune has weights whose names or shapes do not match its networks"
            ) from error
    return network


@contextmanager
def _shorten_switch_interval() -> Iterator[None]:
    """torch releases the GIL for each operation, and would wait 5 ms for the threads that draw batches."""
    default_interval = sys.getswitchinterval()
    sys.setswitchinterval(2e-4)
    try:
        yield
    finally:
        sys.setswitchinterval(default_interval)


@dataclass(frozen=True)
class Schedule:
    """After a warm-up, the learning rate falls linearly from `learning_rate` to 0 over `step_count` steps."""

    step_count: int
    learning_rate: float
    weight_decay: float = 0.05

    def get_learning_rate(self, step: int) -> float:
        """The learning rate at `step`. The warm-up takes the first fiftieth of the steps, and at least 5."""
        warmup = min(1, (step + 1) / max(5, self.step_count / 50))
        return self.learning_rate * warmup * (1 - step / self.step_count)


@dataclass(frozen=True)
class Objective:
    """`draw_batch` makes arrays of fixed shapes on any thread, and `compute_losses` gets them as tensors.

    That batch also holds `progress`, from 0 to 1. The named losses are summed. Fits with one `stream` see the
    same batches. `validate` returns metrics for the log, with the network in evaluation mode.
    """

    draw_batch: Callable[[np.random.Generator], Arrays]
    compute_losses: Callable[[dict[str, Tensor]], dict[str, Tensor]]
    stream: str | None = None
    validate: Callable[[], dict[str, float]] | None = None


def fit_network(
    context: RunContext, name: str, network: nn.Module, objective: Objective, schedule: Schedule
) -> None:
    """Train `network` in place, as the run's step `name`. It ends in evaluation mode."""
    network.to(context.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    load_weights(network, context.run_step(name, _Fit(context, name, network, objective, schedule).run))
    network.eval()


class _Fit:
    def __init__(
        self, context: RunContext, name: str, network: nn.Module, objective: Objective, schedule: Schedule
    ) -> None:
        self.context, self.name, self.network = context, name, network
        self.objective, self.schedule = objective, schedule
        self.learning_rate = torch.zeros((), device=context.device)
        self.optimizers = build_optimizers(network.parameters(), self.learning_rate, schedule.weight_decay)
        self.checkpoint_path = context.directory / f"{name}.checkpoint"
        self.loss_names: list[str] = []

    @_shorten_switch_interval()
    def run(self) -> Arrays:
        context, step_count = self.context, self.schedule.step_count
        steps = range(self._load_checkpoint(), step_count)
        graphed_step = GraphedStep(self._run_step) if context.device == "cuda" else None
        losses, saved_time = [], time.monotonic()
        self.network.train()
        batches = chain_in_threads(
            lambda step: [self._draw_batch(step)], steps, min(get_cpu_count(), 8), ahead=1
        )
        with closing(batches), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            for step, batch in enumerate(context.progress.track(batches, self.name, len(steps)), steps.start):
                self.learning_rate.fill_(self.schedule.get_learning_rate(step))
                if graphed_step:
                    losses.append(graphed_step(batch).clone())
                else:
                    losses.append(self._run_step(move_to_device(batch, context.device)))
                if time.monotonic() - saved_time > _CHECKPOINT_SECONDS or step + 1 == step_count:
                    self._log_losses(step + 1, torch.stack(losses).mean(0))
                    self._save_checkpoint(step + 1)
                    losses, saved_time = [], time.monotonic()
        return copy_weights(self.network)

    def _draw_batch(self, step: int) -> Arrays:
        batch = self.objective.draw_batch(self.context.create_rng(self.objective.stream or self.name, step))
        return batch | {"progress": np.array(step / self.schedule.step_count, np.float32)}

    def _run_step(self, batch: dict[str, Tensor]) -> Tensor:
        self.network.zero_grad()
        named_losses = self.objective.compute_losses(batch)
        self.loss_names, losses = list(named_losses), torch.stack(list(named_losses.values()))
        losses.sum().backward()
        for optimizer in self.optimizers:
            optimizer.step()
        return losses.detach()

    def _log_losses(self, step: int, mean_losses: Tensor) -> None:
        if not mean_losses.isfinite().all():
            raise BingpedError(f"{self.name}: the loss is no longer finite at step {step}")
        message = _format_metrics(dict(zip(self.loss_names, mean_losses.tolist(), strict=True)))
        if self.objective.validate:
            self.network.eval()
            with torch.no_grad(), torch.compiler.set_stance("force_eager"):
                message += f"; validation: {_format_metrics(self.objective.validate())}"
            self.network.train()
        self.context.progress.log_message(
            f"{self.name}, step {step} of {self.schedule.step_count}: {message}"
        )

    def _save_checkpoint(self, step: int) -> None:
        states = [optimizer.state_dict()["state"] for optimizer in self.optimizers]
        with write_atomically(self.checkpoint_path) as temporary_path:
            torch.save([step, self.network.state_dict(), *states], temporary_path)

    def _load_checkpoint(self) -> int:
        """Restore the network and the optimizers, if there is a checkpoint. Returns the next step."""
        if not self.checkpoint_path.exists():
            return 0
        step, weights, *states = torch.load(self.checkpoint_path, self.context.device, weights_only=True)
        self.network.load_state_dict(weights)
        for optimizer, state in zip(self.optimizers, states, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
            for group in optimizer.param_groups:
                group["lr"] = self.learning_rate  # Loading made a copy of the shared tensor.
        return int(step)


def _format_metrics(metrics: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in metrics.items())
