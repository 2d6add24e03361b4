"""Muon (Jordan et al. 2024) for hidden weight matrices, and AdamW for all other parameters."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

_MOMENTUM, _ITERATION_COUNT = 0.9, 4


class Muon(torch.optim.Optimizer):
    """Orthogonalized momentum updates, which need far fewer examples than Adam's.

    torch's own Muon takes no convolutions, and works in bfloat16, which many CPUs only emulate.
    """

    def __init__(self, parameters: list[nn.Parameter], learning_rate: Tensor, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        groups = [{"params": group} for group in by_shape.values()]
        super().__init__(groups, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update the parameters. Those of one shape are orthogonalized as one batch."""
        for group in self.param_groups:
            weights = group["params"]
            gradients = torch.stack([weight.grad.movedim(1, -1) for weight in weights])
            if "momentum" not in (state := self.state[weights[0]]):
                state["momentum"] = torch.zeros_like(gradients)
            updates = gradients.lerp(state["momentum"].lerp_(gradients, 1 - _MOMENTUM), _MOMENTUM).flatten(2)
            updates = _orthogonalize(updates).float() * (0.2 * max(updates.shape[1:]) ** 0.5 * group["lr"])
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, updates.reshape(gradients.shape).movedim(-1, 2).unbind())


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations on (N, rows, columns), through the smaller of the two Gram matrices."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    matrices = matrices.bfloat16() if matrices.is_cuda else matrices
    for _ in range(_ITERATION_COUNT):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


def build_optimizers(
    parameters: Iterable[nn.Parameter], learning_rate: Tensor, weight_decay: float
) -> list[torch.optim.Optimizer]:
    """Optimizers for the trainable `parameters`. They read `learning_rate` at each step."""
    hidden: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for parameter in (parameter for parameter in parameters if parameter.requires_grad):
        (hidden if _is_hidden_matrix(parameter) else others).append(parameter)
    adam = torch.optim.AdamW(
        others, learning_rate, (0.9, 0.99), weight_decay=0, fused=True, capturable=learning_rate.is_cuda
    )
    return [Muon(hidden, learning_rate, weight_decay), adam]


def _is_hidden_matrix(weight: Tensor) -> bool:
    """False for biases, output layers and filters on a single channel."""
    return weight[0].numel() > 9 if weight.ndim == 4 else weight.ndim == 2 and len(weight) >= 32
