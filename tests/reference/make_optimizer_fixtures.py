#!/usr/bin/env python3
"""Writes 50 steps of each optimizer, as the JSON lines that test_optimizers.c reads."""

import json
from pathlib import Path

import torch
from torch import optim

ROWS, COLUMNS, STEPS = 4, 2, 50
PLACES = torch.arange(ROWS * COLUMNS, dtype=torch.float64).reshape(ROWS, COLUMNS)


class ByFormula(optim.Optimizer):
    """For the two that PyTorch lacks."""

    def __init__(self, weights, **settings):
        super().__init__(weights, settings)

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        (weights,) = group["params"]
        gradient = weights.grad
        rows = gradient.coalesce().indices()[0].tolist() if gradient.is_sparse else range(ROWS)
        for row in rows:
            self.step_row(group, self.state[row], weights[row], gradient.to_dense()[row])


class RowAdagrad(ByFormula):
    def step_row(self, group, state, w, g):
        g = g + group.get("weight_decay", 0) * w
        state["s"] = state.get("s", 0) + (g * g).mean()
        w -= group["lr"] * g / (state["s"].sqrt() + 1e-10)


class Ftrl(ByFormula):
    def step_row(self, group, state, w, g):
        l1, l2, shrinkage, beta = (group.get(k, 0) for k in ["l1", "l2", "l2_shrinkage", "beta"])
        rate, power = group["lr"], -group.get("learning_rate_power", -0.5)
        before = state.get("n", 0.1)
        n = state["n"] = before + g * g
        change = g + 2 * shrinkage * w - w * (n**power - before**power) / rate
        z = state["z"] = state.get("z", 0) + change
        q = (n**power + beta) / rate + 2 * l2
        w.copy_(torch.where(z.abs() > l1, (z.sign() * l1 - z) / q, 0))


# By their numbers in gradwire.
ALGORITHMS = [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop, optim.Adagrad, RowAdagrad]
ALGORITHMS += [optim.SparseAdam, Ftrl]
TAKE_SPARSE = [optim.Adagrad, RowAdagrad, optim.SparseAdam, Ftrl]
TORCH_NAMES = {
    "learning_rate": "lr",
    "epsilon": "eps",
    "learning_rate_decay": "lr_decay",
    "initial_accumulator": "initial_accumulator_value",
}
SCHEDULING = ["schedule", "warmup_steps", "total_steps", "final_learning_rate"]
FAST = {"learning_rate": 0.05}
DECAYING = {**FAST, "weight_decay": 0.1}
OTHER_MOMENTS = {"beta1": 0.5, "beta2": 0.9, "epsilon": 0.1}
SCHEDULED = {**FAST, "warmup_steps": 10, "total_steps": STEPS, "final_learning_rate": 0.01}
DENSE, SPARSE, BOTH = [False], [True], [False, True]

# What differs from the defaults, the kinds of gradient, and any changes before step 20.
CASES = [
    (optim.SGD, {}, BOTH),
    (optim.SGD, DECAYING, BOTH),
    (optim.SGD, {**FAST, "momentum": 0.9, "dampening": 0.3}, BOTH),
    (optim.SGD, {**DECAYING, "momentum": 0.9, "nesterov": True}, DENSE),
    (optim.SGD, FAST, DENSE, {"momentum": 0.8, "dampening": 0.5, "learning_rate": 0.2}),
    (optim.SGD, {**SCHEDULED, "schedule": 1}, DENSE),
    (optim.Adam, {}, BOTH),
    (optim.Adam, {**DECAYING, **OTHER_MOMENTS}, DENSE),
    (optim.Adam, {**FAST, **OTHER_MOMENTS, "amsgrad": True}, DENSE),
    (optim.Adam, FAST, DENSE, {"learning_rate": 0.01, "weight_decay": 0.3, "epsilon": 0.01}),
    (optim.AdamW, {}, DENSE),
    (optim.AdamW, {**SCHEDULED, "schedule": 2, "weight_decay": 0.5, "amsgrad": True}, DENSE),
    (optim.RMSprop, {}, BOTH),
    (optim.RMSprop, {**DECAYING, "alpha": 0.9, "momentum": 0.5}, DENSE),
    (optim.RMSprop, {"centered": True, "epsilon": 0.01}, DENSE),
    (optim.RMSprop, {"centered": True, "momentum": 0.2}, DENSE, {"momentum": 0.7}),
    (optim.Adagrad, {}, BOTH),
    (optim.Adagrad, {**FAST, "learning_rate_decay": 0.1, "initial_accumulator": 0.5}, BOTH),
    (optim.Adagrad, DECAYING, DENSE),
    (RowAdagrad, {"learning_rate": 0.01}, BOTH),
    (RowAdagrad, DECAYING, DENSE),
    (optim.SparseAdam, {}, SPARSE),
    (optim.SparseAdam, {**FAST, **OTHER_MOMENTS}, SPARSE),
    (Ftrl, {"learning_rate": 0.001}, BOTH),
    (Ftrl, {**FAST, "l1": 1.5, "l2": 0.2, "l2_shrinkage": 0.1, "beta": 1.0}, BOTH),
    (Ftrl, {**FAST, "learning_rate_power": -0.3}, BOTH),
]


def gradient_at(step, sparse):
    """The test makes the same. Rows repeat, the last comes late, and one step has none."""
    values = torch.sin(1.3 * step + 0.7 * PLACES) + 0.25
    if not sparse:
        return values
    rows = [] if step == 7 else [step % 3, step * step % 3, 3 if step >= 30 else step % 3]
    return torch.sparse_coo_tensor(
        torch.tensor([rows], dtype=torch.int64),
        values[: len(rows)],
        PLACES.shape,
        check_invariants=True,
    )


def for_torch(settings):
    named = {TORCH_NAMES.get(k, k): v for k, v in settings.items() if k not in SCHEDULING}
    if "beta1" in named:
        named["betas"] = (named.pop("beta1"), named.pop("beta2"))
    return named


def schedule_for(optimizer, settings):
    schedules = optim.lr_scheduler
    warm_up = settings["warmup_steps"]
    rest, final = STEPS - warm_up, settings["final_learning_rate"]
    first = schedules.LinearLR(optimizer, 1 / warm_up, 1, warm_up - 1)
    if settings["schedule"] == 1:
        then = schedules.LinearLR(optimizer, 1, final / settings["learning_rate"], rest)
    else:
        then = schedules.CosineAnnealingLR(optimizer, rest, final)
    return schedules.SequentialLR(optimizer, [first, then], [warm_up])


def evaluate(algorithm, settings, sparse, changes):
    weights = torch.cos(PLACES).requires_grad_()
    optimizer = algorithm([weights], **for_torch(settings))
    schedule = schedule_for(optimizer, settings) if "schedule" in settings else None
    sums = []
    for step in range(1, STEPS + 1):
        if step == 20:
            optimizer.param_groups[0].update(for_torch(changes))
        gradient = gradient_at(step, sparse)
        weights.grad = gradient if algorithm in TAKE_SPARSE else gradient.to_dense()
        optimizer.step()
        if schedule:
            schedule.step()
        sums.append((weights.detach() * (PLACES + 1)).sum().item())
    return {
        "algorithm": ALGORITHMS.index(algorithm),
        "settings": settings,
        "sparse": sparse,
        "changes": changes,
        "sums": [float(f"{x:.12g}") for x in sums],
        "weights": [float(f"{x:.12g}") for x in weights.flatten().tolist()],
    }


def main():
    lines = [{"pytorch": torch.__version__}]
    for algorithm, settings, kinds, *changes in CASES:
        lines += [evaluate(algorithm, settings, kind, dict(*changes)) for kind in kinds]
    text = "".join(json.dumps(line, separators=",:") + "\n" for line in lines)
    Path(__file__).with_name("optimizer_fixtures.jsonl").write_text(text)


if __name__ == "__main__":
    main()
