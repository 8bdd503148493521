import copy

import pytest
import torch
from library import (
    WORKERS,
    DistributedOptimizer,
    RemoteModule,
    dist_autograd,
    leaf,
    on,
    on_all,
    ours,
    rpc,
    same,
    slowly,
)
from torch.utils.checkpoint import checkpoint

import gradwire as gw
from gradwire.torch.nn import DistributedDataParallel, Embedding, EmbeddingBag

pytestmark = pytest.mark.usefixtures("cluster")
TRAINERS = WORKERS[1:]


class Scaler(torch.nn.Module):
    def __init__(self, size, seed=0):
        super().__init__()
        self.weight = torch.nn.Parameter(leaf(size, seed=seed).detach())
        self.calls = 0

    def forward(self, x, shift=0):
        self.calls += 1
        return x * self.weight + shift


def attribute(module, name):
    return getattr(module.local_value(), name)


@pytest.mark.parametrize("place", ["worker1", "worker1/cpu", "rank:1/cpu"])
def test_a_remote_module_gives_what_a_local_one_does(place):
    x, module = leaf(3, seed=2), RemoteModule(place, Scaler, (3,), {"seed": 1})
    same(module(x, shift=1), Scaler(3, 1)(x, 1))
    same(module.forward_async(x).wait(), Scaler(3, 1)(x))
    assert module.get_module_rref().owner_name() == "worker1"


def test_what_is_no_module_or_no_place_is_refused():
    with pytest.raises(ValueError, match="instance of"):
        RemoteModule("worker1", dict).forward()
    for place in "", "worker1/", "/cpu", "worker1/cpu/0":
        with pytest.raises((ValueError, RuntimeError)):
            RemoteModule(place, Scaler, (3,))
    with pytest.raises(ValueError, match="not supported for"):
        RemoteModule("worker1", Scaler, (3,)).parameters()


def test_a_remote_modules_parameters_learn_and_its_mode_is_its_owners():
    x, module = leaf(3, seed=2), RemoteModule("worker1", Scaler, (3,))
    (weight,) = module.remote_parameters()
    with dist_autograd.context() as context:
        dist_autograd.backward(context, [module(x).sum()])
        DistributedOptimizer(torch.optim.SGD, [weight], lr=1).step(context)
    same(weight.to_here(), leaf(3) - x)
    for switch, expected in (module.eval, False), (module.train, True):
        switch()
        assert on(1, attribute, module.get_module_rref(), "training") is expected


def run(module, x):
    return module.forward(x)


def rebuild_and_run(rref, x):
    return RemoteModule.init_from_module_rref("worker1", rref).forward(x)


def test_handles_on_other_workers_run_the_one_instance():
    x, module = leaf(3), RemoteModule("worker1", Scaler, (3,))
    same(on(2, run, module, x), on(3, rebuild_and_run, module.get_module_rref(), x))
    assert on(1, attribute, module.get_module_rref(), "calls") == 2


class Branching(torch.nn.Module):
    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.trunk, self.rare, self.unused = (torch.nn.Linear(3, 3) for _ in range(3))
        self.rows = torch.nn.Embedding(5, 3, sparse=True)
        self.register_buffer("shift", torch.tensor(seed))

    def forward(self, x, rank):
        x = self.trunk(x).tanh() + self.rows(torch.tensor(rank)) + self.shift
        return self.rare(x) if rank == 2 else x


def batch(rank, number):
    return leaf(2, 3, seed=10 * rank + number, dtype=torch.float32).detach()


def parallel_gradients(style):
    rank = rpc.get_worker_info().id
    model = DistributedDataParallel(Branching(seed=rank), process_group=TRAINERS)
    if style == "plain":
        with model.no_sync():
            model(batch(rank, 0), rank).sum().backward()
        model(batch(rank, 1), rank).sum().backward()
        return [each.grad for each in model.parameters()]
    with dist_autograd.context() as context:
        for number in range(2):
            if style == "caller":
                output = on(0, torch.clone, model(on(0, torch.clone, batch(rank, number)), rank))
            else:  # the pass starts elsewhere
                output = model(batch(rank, number), rank)
            loss = output.sum()
            if style == "caller":
                dist_autograd.backward(context, [loss])
            else:
                on(0, go_back, context, loss)
        return list(map(dist_autograd.get_gradients(context).get, model.parameters()))


def go_back(context, loss):
    dist_autograd.backward(context, [loss])


@ours
@pytest.mark.parametrize("style", ["plain", "caller", "callee"])
def test_data_parallel_gradients_are_the_average_on_the_first_members_weights(style):
    local = Branching(seed=1)
    losses = [local(batch(rank, n), rank).sum() / 3 for rank in (1, 2, 3) for n in range(2)]
    expected = torch.autograd.grad(losses, list(local.parameters()), allow_unused=True)
    for found in on_all(TRAINERS, parallel_gradients, style):
        assert found[-1].is_sparse
        same([*found[:-1], found[-1].to_dense()], [*expected[:-1], expected[-1].to_dense()])


class Checkpointed(torch.nn.Sequential):
    def forward(self, x):
        return checkpoint(self[1], self[0](x), use_reentrant=True)


def checkpointed_gradients():
    model = DistributedDataParallel(Checkpointed(Scaler(1), Scaler(1)), process_group=[1, 2])
    model(torch.tensor(rpc.get_worker_info().id)).sum().backward()
    return [each.grad for each in model.parameters()]


@ours
def test_a_plain_pass_is_averaged_at_its_end_and_not_at_a_checkpoints():
    same(on_all([1, 2], checkpointed_gradients), [[1.5 * leaf(1).detach()] * 2] * 2)


class Delay(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, seconds):
        ctx.seconds = seconds
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return slowly(ctx.seconds, gradient), None


def delay(x, seconds):
    return Delay.apply(x, seconds)


def gradients_of_two_modules():
    rank = rpc.get_worker_info().id
    a, b = (DistributedDataParallel(Scaler(1), process_group=[1, 2]) for _ in range(2))
    with dist_autograd.context() as context:
        first = on(0, delay, a(torch.tensor(rank)), 0.2 * (rank == 1))
        second = on(3, delay, b(torch.tensor(100 * rank)), 0.2 * (rank == 2))
        dist_autograd.backward(context, [first + second])
        return [dist_autograd.get_gradients(context)[m.module.weight].item() for m in (a, b)]


@ours
def test_two_modules_are_averaged_in_one_order_whichever_gradient_comes_first():
    assert on_all([1, 2], gradients_of_two_modules) == [[1.5, 150]] * 2


def train_then_evaluate():
    rank = rpc.get_worker_info().id
    layers = torch.nn.Sequential(torch.nn.BatchNorm1d(3), Scaler(3, seed=rank))
    layers._ddp_params_and_buffers_to_ignore = ["1.weight"]
    model = DistributedDataParallel(layers, process_group=[1, 2])
    loss = model(batch(rank, 0)).square().sum()
    with model.no_sync():  # too late to count
        loss.backward()
    with torch.no_grad():
        output = model.eval()(batch(0, 0))
        twin = copy.deepcopy(model)
        same(twin(batch(0, 0)), output)
    with pytest.raises(ValueError, match="in no group"):
        twin(batch(0, 0))
    same(layers[1].weight, leaf(3, seed=rank))
    return layers[0].running_mean, layers[0].weight.grad


@ours
def test_buffers_agree_for_evaluation_and_ignored_parameters_stay_apart():
    same(*on_all([1, 2], train_then_evaluate))


def wrap_unlike():
    with pytest.raises(ValueError, match="other shapes"):
        DistributedDataParallel(Scaler(rpc.get_worker_info().id), process_group=[1, 2])


@ours
def test_unlike_modules_are_refused_by_every_member():
    on_all([1, 2], wrap_unlike)


@pytest.fixture
def table_options():
    from gradwire.torch import job

    yield {"name": "rows", "optimizer": gw.Adagrad(lr=0.5), "server": "worker1"}
    job().delete("rows")


def twin_of(module, kind, **options):
    rows = torch.from_numpy(module.table.lookup(range(9)))
    if options.get("padding_idx"):
        rows[options["padding_idx"]] = 0
    local = kind.from_pretrained(rows, freeze=False, **options)
    return local, torch.optim.Adagrad(local.parameters(), lr=0.5)


IDS = torch.tensor([1, 4, 4, 8, 2, 1])
CASES = [
    (Embedding, {}, (IDS.view(2, 3),)),
    (Embedding, {"padding_idx": 4}, (IDS.int(),)),
    (EmbeddingBag, {"padding_idx": 4}, (IDS.view(3, 2),)),
    (EmbeddingBag, {"mode": "max"}, (IDS, torch.tensor([0, 2, 2]))),
    (EmbeddingBag, {"mode": "sum"}, (IDS, torch.tensor([0, 4]), torch.linspace(1, 2, 6))),
    (EmbeddingBag, {"include_last_offset": True}, (IDS, torch.tensor([0, 4, 6]))),
]


@ours
@pytest.mark.parametrize("kind, options, inputs", CASES)
def test_embeddings_train_as_local_ones_do(kind, options, inputs, table_options):
    module = kind(9, 3, **options, **table_options)
    local, optimizer = twin_of(module, getattr(torch.nn, kind.__name__), **options)

    def loss_of(model):
        return model(*inputs).sin().sum() + model(*inputs).square().sum()

    for step in range(4):
        optimizer.zero_grad()
        loss_of(local).backward()
        optimizer.step()
        if step % 2:
            loss_of(module).backward()
            module.step()
        else:
            with dist_autograd.context() as context:
                dist_autograd.backward(context, [on(2, torch.clone, loss_of(module))])
                module.step(context)
                module.step(context)  # which has nothing more to apply
        with torch.no_grad():
            same(module(*inputs), local(*inputs))


@ours
def test_an_embedding_checks_its_indices_and_can_be_sent(table_options):
    module = Embedding(9, 3, **table_options)
    for wrong in 9, -1:
        with pytest.raises(IndexError, match="in a table of 9"):
            module(torch.tensor([1, wrong]))
    with pytest.raises(ValueError, match="int32 or int64"):
        module(torch.ones(1))
    assert module(IDS[:0]).shape == (0, 3)
    same(on(2, run, module, IDS), module(IDS))
    unbounded = Embedding(None, 3, **table_options)
    same(unbounded(torch.tensor([-(2**62), 8]))[1], module(IDS)[3])
