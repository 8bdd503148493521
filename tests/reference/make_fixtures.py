#!/usr/bin/env python3
"""Writes what PyTorch gives for the cases, as the JSON lines that test_reference.c reads."""

import argparse
import json
import math
from pathlib import Path

import torch
from cases import Case, Step, random_program, single_ops
from torch.nn import functional

DTYPES = [torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.float16]
DTYPES += [torch.bfloat16, torch.bool]  # by their numbers in gradwire
REDUCTIONS = ["mean", "sum", "none"]


def attention(queries, keys, values, mask, scale, causal):
    if causal and mask is not None:
        mask, causal = mask & torch.ones_like(mask).tril(), False
    return functional.scaled_dot_product_attention(
        queries, keys, values, mask, is_causal=causal, scale=scale
    )


def embedding_bag(table, indices, offsets, weights, pooling, padding, sparse):
    return functional.embedding_bag(
        indices,
        table,
        offsets,
        mode=REDUCTIONS[pooling],
        sparse=sparse,
        per_sample_weights=weights,
        padding_idx=None if padding < 0 else padding,
    )


def convert_padding_direction(tokens, pad, direction):
    """PyTorch has none of the three padding ops, so they follow the header's words."""
    if not (tokens[:, 0 if direction else -1] == pad).any():
        return tokens
    return torch.stack([row.roll(int((row == pad).sum()) * (1 - 2 * direction)) for row in tokens])


def with_operands_either_way(name):
    return lambda a, b: getattr(torch, name)(torch.tensor(a) if type(a) is int else a, b)


def in_place(method):
    """If the operand overlaps x, PyTorch's result is undefined, and ours is as for a copy."""

    def change(x, b):
        overlaps = torch.is_tensor(b) and b.untyped_storage() is x.untyped_storage()
        return getattr(x, method)(b.clone() if overlaps else b)

    return change


def as_floats(x):
    return x if x.is_floating_point() else x.float()


# Those that are not a tensor's method of the same name, with the same arguments.
FUNCTIONS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "pow": lambda a, b: a**b,
    **{name: with_operands_either_way(name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]},
    **{f"{n}_in_place": in_place(f"{n}_") for n in ["add", "sub", "mul", "div", "pow"]},
    "assign": lambda x, b: in_place("copy_" if torch.is_tensor(b) else "fill_")(x, b),
    "gelu": lambda x: functional.gelu(as_floats(x)),
    "where": torch.where,
    "cast": lambda x, dtype: x.to(dtype),
    "slice": lambda x, dim, start, stop: x[(slice(None),) * dim + (slice(start, stop),)],
    "split": lambda x, dim, size: x.split(size, dim),
    "item": lambda items, index: items[index],
    "max": lambda x, *along: x.max(*along).values if along else x.max(),
    "norm": torch.linalg.vector_norm,
    "sort": lambda x, dim, down: x.sort(dim=dim, descending=down, stable=True).values,
    "argsort": lambda x, dim, down: x.argsort(dim=dim, descending=down, stable=True),
    "cat": lambda dim, *parts: torch.cat(parts, dim),
    "stack": lambda dim, *parts: torch.stack(parts, dim),
    "linear": functional.linear,
    "layer_norm": lambda x, *rest: functional.layer_norm(x, x.shape[-1:], *rest),
    "dropout": functional.dropout,
    "attention": attention,
    "embedding": lambda table, indices, padding, sparse: functional.embedding(
        indices, table, None if padding < 0 else padding, sparse=sparse
    ),
    "embedding_bag": embedding_bag,
    "cross_entropy": lambda logits, labels, reduction=0, ignored=-100: functional.cross_entropy(
        logits, labels, reduction=REDUCTIONS[reduction], ignore_index=ignored
    ),
    "binary_cross_entropy_with_logits": lambda x, y, reduction: (
        functional.binary_cross_entropy_with_logits(x, y, reduction=REDUCTIONS[reduction])
    ),
    "squared_error": lambda x, y, how: functional.mse_loss(x, y, reduction=REDUCTIONS[how]),
    "make_positions": lambda tokens, pad: (tokens != pad).cumsum(-1) * (tokens != pad) + pad,
    "strip_pad": lambda tokens, pad: tokens[tokens != pad],
    "convert_padding_direction": convert_padding_direction,
}
FACTORIES = ["zeros", "ones", "full", "eye", "arange", "linspace", "logspace"]


def run(name, args):
    if name in FACTORIES:
        return getattr(torch, name)(*args[1:], dtype=args[0])
    return FUNCTIONS[name](*args) if name in FUNCTIONS else getattr(args[0], name)(*args[1:])


def number(x):
    if not isinstance(x, float):
        return int(x)
    return float(f"{x:.11g}") if math.isfinite(x) else str(x)


def encode(value):
    if isinstance(value, Step):
        return {"step": value.index}
    if isinstance(value, torch.dtype):
        return DTYPES.index(value)
    if not torch.is_tensor(value):
        return number(value) if isinstance(value, float) else value
    elements = [number(x) for x in value.detach().to_dense().flatten().tolist()]
    return [DTYPES.index(value.dtype), list(value.shape), elements]


def weights_for(result):
    """The gradient that comes from above. The test makes the same."""
    return ((torch.arange(result.numel()) * 5 % 7 - 2.5) / 4).reshape(result.shape).to(result.dtype)


def evaluate(case: Case) -> dict:
    inputs, results, steps = [], [], []
    for name, *given in case.steps:
        args, step = [], [name]
        for arg in given:
            if torch.is_tensor(arg):
                step.append({"input": len(inputs)})
                inputs.append(arg.clone().requires_grad_(arg.is_floating_point()))
                args.append(inputs[-1])
            else:
                step.append(encode(arg))
                args.append(results[arg.index] if isinstance(arg, Step) else arg)
        results.append(run(name, args))
        steps.append(step)
    if results[-1].requires_grad:
        results[-1].backward(weights_for(results[-1]))
    lacks = [flag for flag in ["smooth", "any_type", "any_strides"] if not getattr(case, flag)]
    return {
        "steps": steps,
        "not": lacks,
        "inputs": [encode(x) for x in inputs],
        "result": encode(results[-1]),
        "gradients": [encode(x.grad) for x in inputs],
    }


def programs(count):
    while count:
        try:
            yield evaluate(random_program())
            count -= 1
        except RuntimeError:  # such as for a saved value that was changed
            continue


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=60, help="how many random ones")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("fixtures.jsonl"))
    options = parser.parse_args()
    lines = [{"pytorch": torch.__version__}, *map(evaluate, single_ops())]
    lines += programs(options.programs)
    options.output.write_text("".join(json.dumps(x, separators=",:") + "\n" for x in lines))


if __name__ == "__main__":
    main()
