"""Optimizers' settings, with PyTorch's names and defaults. They run where the weights are."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, Literal

from ._errors import number_of

_C_NAMES = {
    "lr": "learning_rate",
    "final_lr": "final_learning_rate",
    "scheduled_lr": "scheduled_learning_rate",
    "lr_decay": "learning_rate_decay",
    "lr_power": "learning_rate_power",
    "eps": "epsilon",
    "initial_accumulator_value": "initial_accumulator",
}


def c_name(setting: str) -> str:
    return _C_NAMES.get(setting, setting)


@dataclass(frozen=True)
class Schedule:
    """The rate rises through the warm-up, and then goes to `final_lr` at `total_steps`."""

    shape: Literal["constant", "linear", "cosine"] = "constant"
    _: KW_ONLY
    warmup_steps: int = 0
    total_steps: int = 0
    final_lr: float = 0.0


@dataclass(frozen=True)
class Optimizer:
    """What all of them have. Use one of its subclasses."""

    _algorithm: ClassVar[int]
    lr: float = 1e-3
    _: KW_ONLY
    schedule: Schedule = Schedule()

    @property
    def _settings(self) -> dict[str, Any]:
        """By the names of gw_optimizer_options."""
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        given |= vars(self.schedule)
        shapes = "constant", "linear", "cosine"
        given["schedule"] = number_of(given.pop("shape"), shapes, "a schedule")
        if "betas" in given:
            given["beta1"], given["beta2"] = given.pop("betas")
        return {"algorithm": self._algorithm} | {c_name(key): given[key] for key in given}


@dataclass(frozen=True, kw_only=True)
class SGD(Optimizer):
    _algorithm = 0
    momentum: float = 0.0
    dampening: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False


@dataclass(frozen=True, kw_only=True)
class Adam(Optimizer):
    _algorithm = 1
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0
    amsgrad: bool = False


@dataclass(frozen=True, kw_only=True)
class AdamW(Adam):
    _algorithm = 2
    weight_decay: float = 1e-2


@dataclass(frozen=True)
class RMSprop(Optimizer):
    _algorithm = 3
    lr: float = 1e-2
    _: KW_ONLY
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0
    momentum: float = 0.0
    centered: bool = False


@dataclass(frozen=True)
class Adagrad(Optimizer):
    _algorithm = 4
    lr: float = 1e-2
    _: KW_ONLY
    lr_decay: float = 0.0
    weight_decay: float = 0.0
    initial_accumulator_value: float = 0.0
    eps: float = 1e-10


@dataclass(frozen=True)
class RowAdagrad(Adagrad):
    """Adagrad with one accumulator for each row."""

    _algorithm = 5


@dataclass(frozen=True, kw_only=True)
class SparseAdam(Optimizer):
    _algorithm = 6
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8


@dataclass(frozen=True, kw_only=True)
class FTRL(Optimizer):
    """With TensorFlow's formulas and defaults."""

    _algorithm = 7
    lr_power: float = -0.5
    initial_accumulator_value: float = 0.1
    l1: float = 0.0
    l2: float = 0.0
    l2_shrinkage: float = 0.0
    beta: float = 0.0
