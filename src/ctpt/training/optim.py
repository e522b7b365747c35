"""Dassl's optimisers and learning rates. A rate is a function of the epoch, with no state."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ctpt.checks import choose, integer, number
from ctpt.errors import InputError

OPTIMISERS = ("sgd", "adam", "amsgrad", "adamw", "radam", "rmsprop")


@dataclass(frozen=True)
class Optim:
    """The fields of Dassl's `OPTIM`, in lower case, with its defaults."""

    name: str = "adam"
    lr: float = 3e-4
    weight_decay: float = 5e-4
    momentum: float = 0.9
    sgd_dampning: float = 0
    sgd_nesterov: bool = False
    rmsprop_alpha: float = 0.99
    adam_beta1: float = 0.9
    adam_beta2: float = 0.999
    max_epoch: int = 10
    lr_scheduler: str = "single_step"
    stepsize: tuple[int, ...] = (-1,)
    gamma: float = 0.1
    warmup_epoch: int = -1
    warmup_type: str = "linear"
    warmup_cons_lr: float = 1e-5
    warmup_min_lr: float = 1e-5
    warmup_recount: bool = True

    def __post_init__(self) -> None:
        for field, choices in (
            ("name", OPTIMISERS),
            ("lr_scheduler", ("single_step", "multi_step", "cosine")),
            ("warmup_type", ("constant", "linear")),
        ):
            choice = choose(f"OPTIM.{field.upper()}", getattr(self, field), choices)
            object.__setattr__(self, field, choice)
        for field in ("lr", "gamma", "warmup_cons_lr", "warmup_min_lr"):
            number(f"OPTIM.{field.upper()}", getattr(self, field), 0)
        integer("OPTIM.MAX_EPOCH", self.max_epoch, 1)
        for step in self.stepsize or [None]:
            integer("Each of OPTIM.STEPSIZE", step, -1)

    def optimiser(self, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        kinds, betas = torch.optim, (self.adam_beta1, self.adam_beta2)
        sgd = {"dampening": self.sgd_dampning, "nesterov": self.sgd_nesterov}
        builders: dict[str, Any] = {
            "sgd": partial(kinds.SGD, momentum=self.momentum, **sgd),  # type: ignore[arg-type]
            "adam": partial(kinds.Adam, betas=betas),
            "amsgrad": partial(kinds.Adam, betas=betas, amsgrad=True),
            "adamw": partial(kinds.AdamW, betas=betas),
            "radam": partial(kinds.RAdam, betas=betas, decoupled_weight_decay=True),
            "rmsprop": partial(kinds.RMSprop, momentum=self.momentum, alpha=self.rmsprop_alpha),
        }
        try:
            return builders[self.name](parameters, lr=self.lr, weight_decay=self.weight_decay)
        except ValueError as error:
            raise InputError(f"OPTIM does not suit {self.name}: {error}") from None

    def rate(self, epoch: int) -> float:
        """The learning rate of an epoch, counted from 0. It starts again every `max_epoch`."""
        epoch %= self.max_epoch
        warmup = max(0, self.warmup_epoch)
        if epoch < warmup:
            if self.warmup_type == "constant":
                return self.warmup_cons_lr
            return self.lr * epoch / warmup if epoch else self.warmup_min_lr
        # Without a recount the schedule joins its curve later, but still at the full rate.
        start = 0 if self.warmup_recount else warmup
        now = start + epoch - warmup
        if self.lr_scheduler == "cosine":
            heights = [1 + math.cos(math.pi * at / self.max_epoch) for at in (now, start)]
            return self.lr * heights[0] / heights[1]
        if self.lr_scheduler == "multi_step":
            return self.lr * self.gamma ** sum(at == 0 or start < at <= now for at in self.stepsize)
        period = self.stepsize[-1] if self.stepsize[-1] > 0 else self.max_epoch
        return self.lr * self.gamma ** (now // period - start // period)
