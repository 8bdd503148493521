import copy
import threading
import time

import pytest
import torch
from library import (
    IS_OURS,
    STATE,
    DistributedOptimizer,
    dist_autograd,
    eventually,
    fetch,
    gradient_of,
    leaf,
    on,
    on_all,
    ours,
    rpc,
    same,
)

pytestmark = pytest.mark.usefixtures("cluster")
OWNERS = [1, 2, 0, 1]


class Halving(torch.optim.Optimizer):
    """One of the program's own."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.mul_(0.5).sub_(parameter.grad, alpha=self.param_groups[0]["lr"])


def apply(weight, x):
    return (x @ weight.local_value()).tanh()


class Twins:
    """A chain of weights with its optimizer, on several workers and in this process."""

    def __init__(self, kind, **options):
        self.local = [leaf(3, 3, seed=n) for n in range(len(OWNERS))]
        self.remote = [rpc.remote(to, leaf, (3, 3), {"seed": n}) for n, to in enumerate(OWNERS)]
        self.theirs = kind(self.local, **options)
        self.ours = DistributedOptimizer(kind, self.remote, **options)

    def step(self, depth=None, then_locally=lambda: None, then=lambda context: None):
        self.theirs.zero_grad()
        x = leaf(2, 3).detach()
        for weight in self.local[:depth]:
            x = (x @ weight).tanh()
        x.sum().backward()
        then_locally()
        self.theirs.step()
        with dist_autograd.context() as context:
            x = leaf(2, 3).detach()
            for weight in self.remote[:depth]:
                x = on(weight.owner(), apply, weight, x)
            dist_autograd.backward(context, [x.sum()])
            then(context)
            self.ours.step(context)
        same([each.to_here() for each in self.remote], self.local)


@pytest.mark.parametrize(
    "kind, options",
    [
        (torch.optim.SGD, {}),
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        (torch.optim.Adagrad, {}),
        (torch.optim.Adam, {"amsgrad": True}),
        (torch.optim.AdamW, {"weight_decay": 0.1}),
        (torch.optim.RMSprop, {}),
        (torch.optim.NAdam, {}),
        (Halving, {}),
    ],
)
def test_many_steps_match_a_local_optimizers(kind, options):
    twins = Twins(kind, lr=0.05, **options)
    for _ in range(10):
        twins.step()
    assert not IS_OURS or twins.remote[2].local_value().grad is None


def test_a_parameter_with_no_gradient_is_left_alone():
    twins = Twins(torch.optim.SGD, lr=0.05, weight_decay=0.1)
    twins.step(depth=1)
    assert twins.remote[1].to_here().equal(leaf(3, 3, seed=1))
    assert not twins.remote[0].to_here().equal(leaf(3, 3))


class Broken(torch.optim.SGD):
    def step(self):
        raise ValueError("it cannot step")


def test_an_owners_failure_reaches_the_caller():
    weight = rpc.remote(1, leaf, (2,))
    with pytest.raises(Exception, match="Invalid learning rate"):
        DistributedOptimizer(Broken, [weight], lr=-1)
    optimizer = DistributedOptimizer(Broken, [weight], lr=1)
    with dist_autograd.context() as context:
        dist_autograd.backward(context, [weight.to_here().sum()])
        with pytest.raises(Exception, match="it cannot step"):
            optimizer.step(context)


@ours
def test_bad_parameters_and_a_closed_context_are_refused():
    for wrong in [], [leaf(2)]:
        with pytest.raises(ValueError, match="each as an RRef"):
            DistributedOptimizer(torch.optim.SGD, wrong)
    optimizer = DistributedOptimizer(torch.optim.SGD, [rpc.RRef(leaf(2))])
    with dist_autograd.context() as context:
        pass
    with pytest.raises(RuntimeError, match="Could not find autograd context"):
        optimizer.step(context)


@ours
def test_the_learning_rate_reaches_every_owner():
    twins = Twins(torch.optim.Adam, lr=0.05)
    twins.ours.lr = twins.theirs.param_groups[0]["lr"] = 0.3
    twins.step()
    assert twins.ours.lr == 0.3
    with pytest.raises(ValueError, match="cannot be nan"):
        twins.ours.lr = float("nan")


@ours
@pytest.mark.parametrize("limit, norm_type", [(0.1, 2), (0.1, 1), (0.1, "inf"), (1e3, 2)])
def test_clipping_matches_local_clipping(limit, norm_type):
    twins, norms = Twins(torch.optim.SGD, lr=1), []
    twins.step(
        None,
        lambda: norms.append(torch.nn.utils.clip_grad_norm_(twins.local, limit, norm_type).item()),
        lambda context: norms.append(twins.ours.clip_grad_norm_(context, limit, norm_type)),
    )
    assert norms[0] == pytest.approx(norms[1])
    twins.step(
        None,
        lambda: torch.nn.utils.clip_grad_value_(twins.local, 0.01),
        lambda context: twins.ours.clip_grad_value_(context, 0.01),
    )


@ours
def test_the_state_is_a_local_optimizers_and_loads_from_one():
    twins = Twins(torch.optim.Adam, lr=0.05)
    twins.step(depth=3)
    state = twins.ours.state_dict()
    same(state["state"], twins.theirs.state_dict()["state"])
    assert state["param_groups"] == twins.theirs.state_dict()["param_groups"]
    saved = copy.deepcopy(twins.theirs.state_dict())
    twins.step()
    same(state["state"], saved["state"])
    twins.ours = DistributedOptimizer(torch.optim.Adam, twins.remote, lr=1)
    twins.ours.load_state_dict(saved)
    twins.theirs.load_state_dict(state)
    twins.step()
    with pytest.raises(ValueError, match="of 4 parameters, not 1"):
        DistributedOptimizer(torch.optim.Adam, twins.remote[:1]).load_state_dict(state)


def test_a_weight_that_is_not_contiguous_steps_as_a_local_one_does():
    local, shared = leaf(3, 4), leaf(3, 4)
    theirs = torch.optim.Adam([local], lr=0.1)
    optimizer = DistributedOptimizer(torch.optim.Adam, [rpc.RRef(shared)], lr=0.1)
    for step in range(6):
        if step == 2:
            shared.data = shared.data.t().contiguous().t()
        if step == 4 and IS_OURS:
            optimizer.load_state_dict(theirs.state_dict())
        theirs.zero_grad()
        local.exp().sum().backward()
        theirs.step()
        with dist_autograd.context() as context:
            dist_autograd.backward(context, [shared.exp().sum()])
            optimizer.step(context)
        same(shared, local)


class Lingering(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        time.sleep(0.02)
        STATE["passes"] += 1
        return gradient


def keep_passing():
    while "stop" not in STATE and STATE["passes"] < 600:
        with dist_autograd.context() as context:
            dist_autograd.backward(context, [Lingering.apply(leaf(1))])


@ours
def test_passes_that_never_pause_do_not_keep_a_step_waiting():
    STATE["passes"] = 0
    optimizer = DistributedOptimizer(torch.optim.SGD, [rpc.RRef(leaf(1))])
    passing = [rpc.rpc_async(0, keep_passing) for _ in range(3)]
    eventually(lambda: STATE["passes"] > 3)
    with dist_autograd.context() as context:
        optimizer.step(context)
    STATE["stop"] = True
    torch.futures.wait_all(passing)
    assert STATE["passes"] < 600


def layers():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.LayerNorm(3), torch.nn.PReLU())


def weights_of(module):
    return [rpc.RRef(each) for each in module.local_value().parameters()]


def train_once(module, optimizer):
    with dist_autograd.context() as context:
        loss = module.rpc_sync().forward(torch.ones(2, 3)).exp().sum()
        dist_autograd.backward(context, [loss])
        optimizer.step(context)


def step_by_hand(module):
    optimizer = torch.optim.SGD(module.local_value().parameters(), lr=1)
    module.local_value()(torch.ones(2, 3)).exp().sum().backward()
    optimizer.step()


@ours
@pytest.mark.parametrize("owner", [1, 0])
@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam, None])
def test_another_trainers_step_does_not_disturb_a_live_graph(owner, kind):
    x, local, module = leaf(2, 3, dtype=torch.float32), layers(), rpc.remote(owner, layers)
    expected = torch.autograd.grad(local(x).exp().sum(), [x, *local.parameters()])
    weights = on(owner, weights_of, module)
    with dist_autograd.context() as context:
        loss = module.rpc_sync().forward(x).exp().sum()
        if kind:
            optimizer = DistributedOptimizer(kind, weights, lr=1)
            other = threading.Thread(target=on, args=(2, train_once, module, optimizer))
        else:
            other = threading.Thread(target=on, args=(owner, step_by_hand, module))
        other.start()
        other.join()
        assert not weights[0].to_here().equal(local[0].weight)
        dist_autograd.backward(context, [loss])
        found = [on(owner, gradient_of, each, context) for each in weights]
        same([dist_autograd.get_gradients(context)[x], *found], list(expected))


def times_detached(weight, x):
    return x * weight.local_value().detach() + weight.local_value()


@ours
def test_a_retained_graph_keeps_even_a_detached_weight_across_its_own_step():
    x, weight = leaf(2), rpc.remote(1, leaf, (2,), {"seed": 1})
    optimizer = DistributedOptimizer(torch.optim.SGD, [weight], lr=1)
    with dist_autograd.context() as context:
        loss = on(1, times_detached, weight, x).sum()
        for _ in range(2):
            dist_autograd.backward(context, [loss], retain_graph=True)
            optimizer.step(context)
        same(dist_autograd.get_gradients(context)[x], 2 * leaf(2, seed=1))


def test_a_parameter_that_is_given_other_memory_still_learns():
    weight = leaf(2)
    optimizer = DistributedOptimizer(torch.optim.SGD, [rpc.RRef(weight)], lr=1)
    weight.data = torch.zeros(2, dtype=weight.dtype)
    with dist_autograd.context() as context:
        dist_autograd.backward(context, [weight.sum()])
        optimizer.step(context)
    assert weight.tolist() == [-1, -1]


def scale(weight, x):
    return x * weight.local_value()


def count_down(weight, optimizer, steps):
    for _ in range(steps):
        x = torch.ones(1 << 16, requires_grad=True)
        with dist_autograd.context() as context:
            dist_autograd.backward(context, [on(1, scale, weight, x).sum()])
            for seen in dist_autograd.get_gradients(context)[x], weight.to_here():
                assert seen.min() == seen.max(), "it has parts of two versions"
            optimizer.step(context)


@ours
def test_trainers_that_share_a_weight_lose_no_step_and_see_whole_versions():
    weight = rpc.remote(1, torch.zeros, (1 << 16,), {"requires_grad": True})
    on_all(
        [0, 2, 3] * 2, count_down, weight, DistributedOptimizer(torch.optim.SGD, [weight], 1), 40
    )
    assert fetch(weight).unique().tolist() == [-240]


@rpc.functions.async_execution
def report(gradient):
    with STATE["lock"]:
        STATE["reports"].append(gradient)
        average = STATE["average"]
        if len(STATE["reports"]) == 3:
            average.set_result(torch.stack(STATE["reports"]).mean(0))
            STATE.update(reports=[], average=torch.futures.Future())
    return average


def prepare_rounds():
    STATE.update(lock=threading.Lock(), reports=[], average=torch.futures.Future())


def report_rounds():
    rank = rpc.get_worker_info().id
    return [on(0, report, torch.tensor(float(rank + n))).item() for n in range(20)]


def test_a_server_holds_every_reply_until_all_have_reported():
    prepare_rounds()
    assert on_all([1, 2, 3], report_rounds) == [list(range(2, 22))] * 3
