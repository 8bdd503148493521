"""What is compared with PyTorch: each op on its own, and small programs of views and changes."""

import math
import random
from dataclasses import dataclass

import torch

draws = random.Random(1)


@dataclass
class Step:
    """An argument that is the result of an earlier step."""

    index: int


@dataclass
class Case:
    steps: list[list]
    smooth: bool = True  # so that finite differences can check it
    any_type: bool = True  # so that its f64 tensors may be given in any floating-point type
    any_strides: bool = True


def op(name: str, *args, **flags) -> Case:
    return Case([[name, *args]], **flags)


def real(*shape: int, low: float = -2, high: float = 2) -> torch.Tensor:
    """Odd 32nds, which bf16 holds exactly. They differ from each other while there are enough."""
    grid = [n / 32 for n in range(int(low * 32) + 1, int(high * 32), 2)]
    count = math.prod(shape)
    numbers = draws.sample(grid, count) if count <= len(grid) else draws.choices(grid, k=count)
    return torch.tensor(numbers, dtype=torch.float64).reshape(shape)


def positive(*shape: int) -> torch.Tensor:
    return real(*shape, low=0.25, high=3)


def exactly(numbers, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    return torch.tensor(numbers, dtype=dtype)


def whole(numbers, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.tensor(numbers, dtype=dtype)


def no_indices(*shape: int) -> torch.Tensor:
    return torch.zeros(shape, dtype=torch.int64)


def flags(*shape: int) -> torch.Tensor:
    return real(*shape) > 0


FIXED = {"smooth": False, "any_type": False}
KINKED = {"smooth": False}
INF, NAN = math.inf, math.nan
PAIRS = [((2, 3), (2, 3)), ((2, 1, 3), (2, 1)), ((), (3,)), ((0, 3), (3,)), ((1,), (2, 0))]
EXTREMES = [-INF, -1e30, -100, -20, -1e-3, -0.0, 1e-40, 1e-20, 0.35, 0.36, 5, 88, 100, INF, NAN]


def elementwise():
    for name in ["add", "sub", "mul", "div", "pow"]:
        first = positive if name == "pow" else real
        second = positive if name == "div" else real
        yield from (op(name, first(*a), second(*b)) for a, b in PAIRS)
        yield from (op(name, first(3), 2), op(name, first(3), -0.5), op(name, 1.5, second(3)))
        yield op(name, whole([7, -3, 2]), whole([2, 3, 0], torch.int32), **FIXED)
        yield op(name, whole([200, 3], torch.uint8), 3, **FIXED)
        yield op(name, whole([4, 3], torch.int32), 0.5, **FIXED)
        yield op(name, positive(3).half(), real(3).bfloat16(), **FIXED)
        yield op(name, positive(3).float(), real(), **FIXED)
        yield op(name, positive(3).float(), real(3), **FIXED)
        for b in [real(3), real(2, 1), 2]:
            yield Case([["clone", positive(2, 3)], [f"{name}_in_place", Step(0), b]])
    yield op("mul", real(2, 3), flags(3))
    yield op("mul", flags(4), flags(4), **FIXED)
    yield op("add", flags(4), flags(4), **FIXED)
    yield op("pow", exactly([0, 0, -2, 3]), exactly([0, 2, 3, 0]), **KINKED)
    yield op("pow", whole([2, -1, 1, -1]), whole([-1, -3, -2, -2]), **FIXED)
    for name in ["exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid", "gelu", "relu", "abs"]:
        source = positive if name in ("log", "sqrt") else real
        yield from (op(name, source(*shape)) for shape in [(3, 7), (), (2, 0)])
        yield op(name, whole([0, 1, 3], torch.int32), **FIXED)
        limits = EXTREMES[2:-3] if name in ("sin", "cos", "gelu") else EXTREMES
        yield op(name, exactly(limits, torch.float32), **FIXED)
    for name in ["eq", "ne", "lt", "le", "gt", "ge"]:
        yield op(name, exactly([[1, 2, NAN]]), exactly([[2], [1]]))
        yield from (op(name, whole([1, 2, 3]), 2.5), op(name, 2, real(0)))
        yield op(name, whole([2**53, 2**53 + 1]), 2**53, **FIXED)
        yield op(name, exactly([0.1, 0.2], torch.float16), 0.1, **FIXED)
    yield op("where", flags(2, 1), real(3), real(2, 3))
    yield from (op("where", flags(4), 0.5, real(4)), op("where", flags(0), real(1), real(0)))
    yield op("where", flags(4), 1.0, -INF, **FIXED)
    for low, high in [(-1, 0.5), (None, 0), (0.25, None), (1, -1)]:
        yield op("clamp", real(2, 5), low, high)
    yield from (op("clamp", real(0), 0, 1), op("clamp", exactly([0, 1, NAN]), 0, 1, **KINKED))
    yield from (op("clamp", whole([-5, 1, 5]), -1, high, **FIXED) for high in [2, 2.5])
    edges = [0.1, -2.7, 1e-8, 3e-8, 6.1e-5, 2049, 2051, 257, 259, 65519, 65520, INF, NAN]
    for dtype in [torch.float64, torch.float16, torch.bfloat16, torch.bool]:
        yield op("cast", exactly(edges, torch.float32), dtype, **FIXED)
    for dtype in [torch.int64, torch.int32, torch.uint8]:
        yield op("cast", exactly([0.9, 2.5, 254.99]), dtype, **FIXED)
        yield op("cast", whole([-1, 300, 2**40 + 5]), dtype, **FIXED)
    yield op("cast", whole([2**24 + 1, -7]), torch.float32, **FIXED)
    yield from (op("cast", real(*shape), torch.float64, any_type=False) for shape in [(2, 3), (0,)])


def views():
    for shape in [(2, 3, 4), (2, 0, 4)]:
        yield op("clone", real(*shape))
        yield op("detach", real(*shape), **KINKED)
        yield op("transpose", real(*shape), 0, -1)
        yield op("permute", real(*shape), [2, 0, -2])
        yield op("view", real(*shape), [4, -1, 2], any_strides=False)
        yield op("reshape", real(*shape), [-1, 8])
        yield op("flatten", real(*shape), 1, -1)
        yield op("unflatten", real(*shape), -1, [2, -1])
        yield op("expand", real(2, 1, shape[1]), [2, -1, 3, shape[1]])
        yield op("squeeze", real(2, 1, shape[1]), 1)
        yield op("unsqueeze", real(*shape), -2)
        yield op("select", real(*shape), -1, -3)
        yield op("slice", real(*shape), 2, 1, -1)
        yield op("diagonal", real(*shape), 1, 1, 2)
        yield Case([["split", real(*shape), 2, 3], ["item", Step(0), 1]])
    yield op("as_strided", real(0), [0, 2], [1, 1], 0, any_strides=False)
    yield from (op("t", real(*shape)) for shape in [(2, 3), (3,), (), (0, 2)])
    yield from (op("squeeze", real(2, 3), 0), op("unsqueeze", real(), 0))
    yield from (op("slice", real(4, 2), 0, *bounds) for bounds in [(-9, 9), (3, 1), (4, 5)])
    yield from (op("diagonal", real(3, 2, 4), offset, 2, 0) for offset in [0, -1, 2, -7, 7])
    for shape, strides, offset in [([3, 3], [1, 2], 1), ([2, 2], [0, 5], 0), ([0, 2], [1, 1], 0)]:
        yield op("as_strided", real(2, 4), shape, strides, offset, any_strides=False)


def reductions():
    for name in ["sum", "mean", "max"]:
        yield from (op(name, real(2, 3, 4)), op(name, real()))
        for dim, keep in [(0, False), (1, True), (-1, False)]:
            yield op(name, real(2, 3, 4), dim, keep)
        yield op(name, real(0, 3), 1, False)
    yield from (
        op("sum", real(0, 3)),
        op("sum", real(0, 3), 0, True),
        op("mean", real(0), **KINKED),
    )
    yield from (op("sum", flags(9), **FIXED), op("max", whole([3, 9], torch.uint8), **FIXED))
    yield op("sum", whole([[2**31 - 1] * 2] * 2, torch.int32), 0, False, **FIXED)
    for tied in [[[1, 3, 3], [3, 0, 3]], [[1, NAN, NAN], [2, 1, 0]]]:
        yield from (op("max", exactly(tied), *rest, **KINKED) for rest in [(), (1, False)])
        yield op("argmax", exactly(tied), 1)
        for name in ["sort", "argsort"]:
            yield from (op(name, exactly(tied), 1, down, **KINKED) for down in [False, True])
    for p in [1, 2, 3, 0.5, INF]:
        yield from (
            op("norm", positive(2, 3), p),
            op("norm", real(2, 3), p, 0, p == 2, smooth=p < 9),
        )
        yield op("norm", exactly([[0, 0], [2, -2]]), p, 1, False, **KINKED)
    yield from (op("norm", real(0, 2), 2), op("argmax", real(2, 3, 4), 1))
    yield op("argmax", real(0, 3), 1)
    for x in [real(2, 3, 2), real(2, 0, 2)]:
        yield from (op("cumsum", x, 1), op("sort", x, 1, True), op("argsort", x, -1, False))
    yield op("cumsum", flags(5), 0, **FIXED)
    yield op("sort", whole([3, -(2**63), 2**63 - 1, 0]), 0, True, **FIXED)


def indexing():
    yield op("cat", 1, real(2, 1), real(2, 0), real(2, 3), real(2, 2))
    yield from (op("cat", 0, real(0, 2)), op("cat", -1, whole([1]), whole([2, 3]), **FIXED))
    yield from (op("stack", dim, real(2, 3), real(2, 3)) for dim in [0, -1])
    yield from (op("stack", 0, real(), real()), op("stack", 1, real(0), real(0)))
    yield op("gather", real(3, 4), 1, whole([[3, 3, 0], [1, 2, 1]]))
    yield op("gather", real(2, 3, 2), 0, whole([[[1], [0]], [[1], [1]], [[0], [1]]]))
    yield op("gather", real(3, 4), 0, no_indices(0, 4))
    yield op("index_select", real(2, 3, 2), 1, whole([2, 0, 2], torch.int32))
    yield op("index_select", real(3, 2), 0, no_indices(0))
    for indices in [whole([[1, 3], [1, 0]]), whole(2), no_indices(2, 0)]:
        yield from (op("embedding", real(4, 3), indices, -1, sparse) for sparse in [False, True])
    yield op("embedding", real(4, 3), whole([1, 3, 1]), 1, False, **KINKED)
    ids, offsets = whole([1, 2, 2, 0, 3, 2]), whole([0, 2, 2, 5])
    for padding, sparse in [(-1, False), (2, False), (-1, True)]:
        for weights, pooling in [(None, 0), (None, 1), (real(6), 1)]:
            yield op("embedding_bag", real(4, 3), ids, offsets, weights, pooling, padding, sparse)
    yield op("embedding_bag", real(4, 3), ids.view(2, 3), None, real(2, 3), 1, -1, False)
    yield op("embedding_bag", real(4, 3), no_indices(0), whole([0, 0]), None, 0, -1, False)
    left, right = whole([[1, 1, 7, 8], [1, 4, 5, 6]]), whole([[7, 8, 1, 1], [4, 1, 6, 9]])
    for tokens in [left, right, right.int(), no_indices(0, 3)]:
        yield from (op(name, tokens, 1) for name in ["make_positions", "strip_pad"])
        yield from (op("convert_padding_direction", tokens, 1, way) for way in [0, 1])


def layers():
    products = [((2, 3), (3, 4)), ((3,), (3,)), ((3,), (3, 2)), ((2, 3), (3,)), ((1, 1), (1, 3))]
    products += [((2, 2, 3), (3, 2)), ((2, 3), (2, 3, 2)), ((2, 1, 2, 3), (3, 3, 1))]
    products += [((3,), (2, 3, 2)), ((2, 2, 3), (3,)), ((2, 0), (0, 3)), ((0, 2, 3), (3, 2))]
    yield from (op("matmul", real(*a), real(*b)) for a, b in products + [((2, 2, 0), (2, 0, 1))])
    yield from (op("linear", real(*x), real(2, 3), real(2)) for x in [(2, 2, 3), (3,), (0, 3)])
    yield from (
        op("linear", real(4, 3), real(2, 3), None),
        op("linear", real(2, 0), real(3, 0), real(3)),
    )
    for name in ["softmax", "log_softmax"]:
        yield from (op(name, real(2, 19), -1), op(name, real(3, 2, 2), 0), op(name, real(2, 0), 1))
        yield op(name, exactly([[1e30, 0, -1e30], [-INF, 7, 7]], torch.float32), 1, **FIXED)
    yield op("layer_norm", real(2, 19), real(19), real(19), 1e-5)
    yield from (
        op("layer_norm", real(2, 2, 3), None, None, 0.5),
        op("layer_norm", real(0, 3), real(3), real(3), 1),
    )
    yield from (op("dropout", real(*shape), p) for p in [0, 1] for shape in [(2, 3), (0,)])
    blind = exactly([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]], torch.bool)
    for mask, scale, causal in [
        (None, None, False),
        (None, 0.25, True),
        (blind, None, False),
        (blind, None, True),
        (real(2, 1, 4), None, False),
        (real(3, 1), None, False),
    ]:
        yield op("attention", real(2, 3, 2), real(2, 4, 2), real(2, 4, 3), mask, scale, causal)
    for queries, keys in [(70, 3), (35, 35), (0, 2), (2, 0)]:
        yield op(
            "attention", real(queries, 1), real(keys, 1), real(keys, 1), None, None, queries < 70
        )
    for reduction in [0, 1, 2]:
        yield op("cross_entropy", real(3, 5), whole([4, -100, 0]), reduction, -100)
        for name in ["binary_cross_entropy_with_logits", "squared_error"]:
            yield op(name, real(2, 3), real(2, 3, low=0, high=1), reduction)
    yield from (
        op("cross_entropy", real(2, 3), whole([2, 0])),
        op("cross_entropy", real(2, 3), whole([1, 0]), 0, 1),
    )
    yield op("cross_entropy", real(0, 3), no_indices(0), 1, -100)
    yield from (
        op(name, real(0), real(0), 1)
        for name in ["binary_cross_entropy_with_logits", "squared_error"]
    )
    yield op("binary_cross_entropy_with_logits", exactly([-200, 200, 0]), exactly([1, 1, 0.5]), 2)


def transformer():
    """One block, with its embeddings and its loss."""
    steps = [
        ["embedding", real(5, 4), whole([[1, 4, 1], [0, 2, 3]]), -1, False],
        ["add", Step(0), real(3, 4)],
        ["layer_norm", Step(1), real(4), real(4), 1e-5],
        ["linear", Step(2), real(12, 4, low=-0.5, high=0.5), real(12)],
        ["reshape", Step(3), [2, 3, 3, 2, 2]],
        ["permute", Step(4), [2, 0, 3, 1, 4]],
        *(["select", Step(5), 0, part] for part in range(3)),
        ["attention", Step(6), Step(7), Step(8), None, None, True],
        ["transpose", Step(9), 1, 2],
        ["reshape", Step(10), [2, 3, 4]],
        ["add", Step(11), Step(1)],
        ["gelu", Step(12)],
        ["matmul", Step(13), real(4, 5, low=-0.5, high=0.5)],
        ["reshape", Step(14), [6, 5]],
        ["cross_entropy", Step(15), whole([4, 1, 0, 2, 3, 3])],
    ]
    yield Case(steps)


def factories():
    for dtype in [torch.float32, torch.bfloat16, torch.int64]:
        for name, *args in [
            ("zeros", [2, 1]),
            ("ones", []),
            ("full", [3], 2.75),
            ("eye", 2, 3),
            ("arange", 5, -4, -2),
            ("linspace", -3, 9, 5),
            ("logspace", 0, 3, 4, 2),
        ]:
            yield op(name, dtype, *args, **FIXED)
    for name, *args in [("arange", 0, 1, 0.3), ("arange", 1, 1, 1), ("linspace", 0.1, 0.7, 7)]:
        yield op(name, torch.float64, *args, **FIXED)
    yield from (op("linspace", torch.float64, 2, 3, count, **FIXED) for count in [0, 1])


def random_program() -> Case:
    """Views of two tensors, changes through them, and uses of what they then hold."""
    steps = [["clone", real(3, 3)], ["mul", real(3, 3), 0.5]]
    ranks = [2, 2]
    for _ in range(draws.randint(3, 8)):
        x = draws.randrange(len(steps))
        other = draws.choice([i for i, rank in enumerate(ranks) if rank <= ranks[x]])
        b = draws.choice([Step(other), Step(other), 1.5])
        choices = [([f"{name}_in_place", Step(x), b], 0) for name in ["add", "sub", "mul"]]
        choices += [(["assign", Step(x), b], 0), (["tanh", Step(x)], 0), (["mul", Step(x), b], 0)]
        if ranks[x]:
            choices += [(["select", Step(x), -1, draws.randrange(3)], 1), (["t", Step(x)], 0)]
        if ranks[x] == 2:
            choices += [(["diagonal", Step(x), 0, 0, 1], 1)]
        step, dropped = draws.choice(choices)
        steps.append(step)
        ranks.append(ranks[x] - dropped)
    uses = [Step(0), Step(1), Step(draws.randrange(len(steps))), Step(len(steps) - 1)]
    steps += [["reshape", use, [-1]] for use in uses]
    steps.append(["cat", 0, *(Step(len(steps) - i) for i in range(1, len(uses) + 1))])
    return Case(steps, any_type=False)


def single_ops() -> list[Case]:
    families = [elementwise, views, reductions, indexing, layers, transformer, factories]
    return [case for family in families for case in family()]
