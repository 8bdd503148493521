import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from library import (
    STATE,
    WORKERS,
    counters,
    dist_autograd,
    echo,
    eventually,
    gradient_of,
    leaf,
    on,
    on_all,
    ours,
    rpc,
    same,
    slowly,
)
from torch.nn import functional

pytestmark = pytest.mark.usefixtures("cluster")


def here(worker, function, *args):
    return function(*args)


def check(program, *leaves, passes=1):
    """program(call, *leaves) gives the losses, with its calls made locally and then remotely."""
    losses = program(here, *leaves)
    wanted = [each for each in leaves if each.requires_grad]
    expected = torch.autograd.grad(losses, wanted, allow_unused=True)
    with dist_autograd.context() as context:
        losses = program(on, *leaves)
        for left in reversed(range(passes)):
            dist_autograd.backward(context, losses, retain_graph=left > 0)
        gradients = dist_autograd.get_gradients(context)
    assert len(gradients) == sum(each is not None for each in expected)
    for each, gradient in zip(wanted, expected, strict=True):
        same(gradients.get(each), None if gradient is None else passes * gradient)
        assert each.grad is None


def open_contexts(count):
    ids = []
    for _ in range(count):
        with dist_autograd.context() as context:
            ids.append(context)
    return ids


def test_contexts_have_ids_of_their_own_and_a_closed_or_second_one_is_an_error():
    ids = sum(on_all(WORKERS, open_contexts, 5), [])
    assert len(set(ids)) == 20
    for unknown in ids[0], 12345:
        with pytest.raises(RuntimeError, match="Could not find autograd context"):
            dist_autograd.backward(unknown, [leaf(2).sum()])
    with dist_autograd.context():
        with pytest.raises(RuntimeError, match="Already have an autograd context"):
            open_contexts(1)


@pytest.mark.parametrize("to", [1, 0, None])
def test_one_operation_runs_there_or_here_or_with_no_call(to):
    def program(call, a, b):
        return [(here if to is None else call)(to, torch.mul, a, b).sum()]

    check(program, leaf(3, 3), leaf(3, 3, seed=1))


def test_a_graph_crosses_many_times_with_reused_inputs_and_several_losses():
    def program(call, a, b, c):
        product = call(1, torch.matmul, a, b).tanh()
        summed = call(2, torch.add, product, c)
        again = call(3, torch.matmul, call(1, torch.mul, summed, product).t(), a)
        return [again.sum(), (summed * c).mean()]

    check(program, leaf(4, 6), leaf(6, 5, seed=1), leaf(5, seed=2))


def test_only_some_of_a_calls_results_feed_the_loss():
    def program(call, x):
        pieces = call(1, torch.split, x, 2)
        return [(pieces[0][:1] * pieces[2]).sum()]

    check(program, leaf(6, 3))


@ours
def test_whole_results_that_feed_no_loss_hold_nothing_up():
    def program(call, a, b):
        call(2, torch.mul, a, call(3, torch.exp, b))
        return [call(1, torch.sin, a).sum()]

    check(program, leaf(3), leaf(3, seed=1))
    x = leaf(2)
    with dist_autograd.context() as context:
        in_flight = rpc.rpc_async(2, slowly, (1, x))
        dist_autograd.backward(context, [on(1, torch.mul, x, 3).sum()])
        assert not in_flight.done()
        assert dist_autograd.get_gradients(context)[x].tolist() == [3, 3]
    same(in_flight.wait(), x)


def test_only_inputs_that_ask_for_a_gradient_get_one():
    check(lambda call, a, b: [call(1, torch.mul, a, b).sum()], leaf(3), leaf(3, seed=1).detach())
    with dist_autograd.context():
        assert not on(1, torch.add, torch.ones(2), 1).requires_grad


def hop(call, path, x):
    return call(path[0], hop, call, path[1:], x.sin() * x) if path else x.exp()


@pytest.mark.parametrize("path", [[1, 2, 3], [1, 0], [1, 1, 0, 0, 1]])
def test_the_context_follows_nested_calls(path):
    check(lambda call, x: [hop(call, path, x).sum()], leaf(4))


@rpc.functions.async_execution
def square_elsewhere(x):
    return rpc.rpc_async(2, torch.mul, (x, x)).then(lambda done: on(3, torch.sin, done.wait()))


@ours
def test_the_context_follows_deferred_replies_and_callbacks():
    x = leaf(3)
    with dist_autograd.context() as context:
        result = rpc.rpc_async(1, square_elsewhere, (x,)).wait()
        dist_autograd.backward(context, [result.sum()])
        same(dist_autograd.get_gradients(context)[x], 2 * x * (x * x).cos())


def times_fetched(x, rref):
    return x * rref.to_here()


@pytest.mark.parametrize("owner", [1, 2, 0])
def test_a_weight_behind_a_reference_gets_its_gradient_on_its_owner(owner):
    x, weight = leaf(3), rpc.remote(owner, leaf, (3,), {"seed": 1})
    with dist_autograd.context() as context:
        dist_autograd.backward(context, [on(1, times_fetched, x, weight).sum()])
        same(dist_autograd.get_gradients(context)[x], leaf(3, seed=1))
        same(on(owner, gradient_of, weight, context), x)


@ours
def test_a_fetched_parameter_is_an_edge_but_a_modules_are_copies():
    weight = rpc.remote(1, torch.nn.Parameter, (torch.ones(2),))
    with dist_autograd.context() as context:
        dist_autograd.backward(context, [(3 * weight.to_here()).sum()])
        assert on(1, gradient_of, weight, context).tolist() == [3, 3]
        module = torch.nn.Linear(2, 2)
        first, copy = on(1, echo, (module.weight, module))
        assert type(copy.weight) is torch.nn.Parameter and copy.weight is first


def test_backward_starts_from_a_reference_as_its_owner_or_as_a_user():
    x = leaf(3)
    rpc.RRef(x.sum()).backward()
    assert x.grad.tolist() == [1, 1, 1]
    for make in (lambda: rpc.RRef(on(1, torch.sum, x))), lambda: rpc.remote(1, torch.sum, (x,)):
        with dist_autograd.context() as context:
            make().backward(context)
            assert dist_autograd.get_gradients(context)[x].tolist() == [1, 1, 1]
    with dist_autograd.context() as context:
        with pytest.raises(RuntimeError, match="RRef should contain a tensor"):
            rpc.remote(1, echo, ("text",)).backward(context)
    with pytest.raises(RuntimeError, match="dist_autograd_ctx_id"):
        rpc.remote(1, torch.sum, (x,)).backward()


def pool(table, ids, offsets, weights):
    return functional.embedding_bag(
        ids, table, offsets, mode="sum", sparse=True, per_sample_weights=weights
    )


def pool_in(rref, *args):
    return pool(rref.local_value(), *args)


def test_a_remote_tables_gradient_is_sparse_and_adds_up():
    args = torch.tensor([1, 2, 4, 4, 1, 9]), torch.tensor([0, 3]), leaf(6, seed=1)
    local = leaf(10, 3)
    (expected,) = torch.autograd.grad(pool(local, *args).sum(), local)
    table = rpc.remote(1, leaf, (10, 3))
    with dist_autograd.context() as context:
        loss = on(1, pool_in, table, *args).sum()
        dist_autograd.backward(context, [loss], retain_graph=True)
        dist_autograd.backward(context, [loss])
        gradient = on(1, gradient_of, table, context)
    assert gradient.is_sparse
    same(gradient.to_dense(), 2 * expected.to_dense())


def test_passes_over_a_retained_graph_add_up():
    check(lambda call, x: [hop(call, [1, 2], x).sum()], leaf(3), passes=20)


@ours
def test_a_second_pass_fails_only_if_it_needs_what_was_freed():
    x = leaf(3)
    with dist_autograd.context() as context:
        first, second = (on(1, torch.exp, x).sum() for _ in range(2))
        dist_autograd.backward(context, [first])
        dist_autograd.backward(context, [second])
        same(dist_autograd.get_gradients(context)[x], 2 * x.exp())
        with pytest.raises(RuntimeError, match="(?s)worker1.*second time"):
            dist_autograd.backward(context, [first])


def has_context(context):
    try:
        return dist_autograd.get_gradients(context) is not None
    except RuntimeError:
        return False


def pass_on(path):
    return on(path[0], pass_on, path[1:]) if path else None


def test_a_context_closes_on_every_worker_that_it_reached():
    with dist_autograd.context() as context:
        pass_on([1, 2, 3])
        with ThreadPoolExecutor(1) as outside:
            assert outside.submit(on_all, WORKERS, has_context, context).result() == [True] * 4
    eventually(lambda: not any(on_all(WORKERS, has_context, context)))


def test_each_kind_of_bad_root_has_its_error():
    roots = {
        "No tensors provided": [],
        "is not a scalar": [leaf(3) * 2],
        "requires_grad not set": [torch.ones(1)],
        "valid gradient function": [leaf(1)],
    }
    with dist_autograd.context() as context:
        for text, given in roots.items():
            with pytest.raises(RuntimeError, match=text):
                dist_autograd.backward(context, given)


class Trap(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, error):
        ctx.error = error
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        raise ctx.error("a trap was sprung")


def trap_at_end(path, x):
    return on(path[0], trap_at_end, path[1:], 2 * x) if path else Trap.apply(x, ValueError)


@ours  # PyTorch reports it too, but then its workers cannot be relied on to shut down
def test_a_step_that_fails_hops_away_is_named_with_its_worker():
    with dist_autograd.context() as context:
        with pytest.raises(RuntimeError, match="(?s)worker3.*a trap was sprung"):
            dist_autograd.backward(context, [trap_at_end([1, 2, 3], leaf(2)).sum()])


@ours
def test_ctrl_c_in_the_middle_of_a_pass_is_raised_as_itself():
    with dist_autograd.context() as context, pytest.raises(KeyboardInterrupt):
        loss = on(1, torch.sum, Trap.apply(leaf(2), KeyboardInterrupt))
        dist_autograd.backward(context, [loss])


def train_alone(weight, factor):
    with dist_autograd.context() as context:
        dist_autograd.backward(context, [(factor * weight.to_here()).sum()])
        return on(weight.owner(), gradient_of, weight, context).tolist()


def test_each_of_many_contexts_holds_only_its_own_gradients():
    weight = rpc.remote(1, leaf, (2,))
    futures = [rpc.rpc_async(2 + n % 2, train_alone, (weight, n)) for n in range(6)]
    with ThreadPoolExecutor(24) as threads:
        found = list(threads.map(train_alone, [weight] * 48, range(48)))
    assert found == [[n, n] for n in range(48)]
    assert torch.futures.wait_all(futures) == found[:6]


@ours
def test_backward_runs_from_another_thread_and_a_plain_one_says_what_to_use():
    x = leaf(2)
    with dist_autograd.context() as context, ThreadPoolExecutor(1) as other:
        loss = on(1, torch.sum, x)
        with pytest.raises(RuntimeError, match="gradwire.torch.autograd.backward"):
            loss.backward()
        other.submit(dist_autograd.backward, context, [loss]).result()
        assert dist_autograd.get_gradients(context)[x].tolist() == [1, 1]


@ours
def test_what_arrived_in_another_context_is_a_constant():
    x = leaf(2)
    with dist_autograd.context():
        old = on(1, torch.exp, x)
    with dist_autograd.context() as context:
        dist_autograd.backward(context, [on(1, torch.mul, old, x).sum()])
        same(dist_autograd.get_gradients(context)[x], x.exp())


@ours
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.complex128])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2), (2,) * 9])
def test_gradients_of_every_type_and_shape_cross(dtype, shape):
    check(lambda call, x: [call(1, torch.mul, x, 2).abs().sum()], leaf(*shape, dtype=dtype))


@ours
def test_sparse_tensors_and_gradients_cross():
    def sparse_argument(call, values):
        sparse = torch.sparse_coo_tensor([[0, 2, 0]], values, (4,))
        return [call(1, torch.mul, sparse, 3).to_dense().square().sum()]

    def sparse_gradient(call, table):
        rows = functional.embedding(torch.tensor([1, 1]), call(1, echo, table), sparse=True)
        return [rows.sum() + table.sum()]

    check(sparse_argument, leaf(3))
    check(sparse_gradient, leaf(3, 2))


def test_what_arrives_may_be_changed_in_place():
    check(lambda call, x: [call(1, torch.neg_, x * 2).mul_(3).sum()], leaf(8))


def test_a_saved_tensor_that_the_program_changes_is_still_an_error():
    with dist_autograd.context() as context:
        result = leaf(2).exp()
        result.add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            dist_autograd.backward(context, [result.sum()])


@ours
def test_no_two_gradients_share_memory():
    a, b = leaf(3), leaf(3)
    with dist_autograd.context() as context:
        dist_autograd.backward(context, [(a + b).square().sum(), leaf(3).sum()])
        gradients = dist_autograd.get_gradients(context)
    assert all(each.is_contiguous() for each in gradients.values())
    assert gradients[a].data_ptr() != gradients[b].data_ptr()


class Counted(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        STATE["passes"] = STATE.get("passes", 0) + 1
        return gradient


def residual(call, x):
    for n in range(6):
        x = x + call(1 + n % 3, torch.sin, x)
    return x


def fanned(call, x):
    return sum(call(n, torch.sin, piece) for n, piece in enumerate(x.chunk(4)))


@ours
@pytest.mark.parametrize("use", [residual, fanned])
def test_a_trunk_that_is_sent_many_times_is_gone_through_once(use):
    check(lambda call, x: [use(call, Counted.apply(x)).sum()], leaf(8))
    assert STATE["passes"] == 2  # with the local run


def clipped(tensor):
    tensor.register_hook(lambda gradient: -gradient.clamp(-0.5, 0.5))
    return tensor


@ours
def test_the_hooks_of_leaves_and_of_what_crossed_run_once_on_whole_gradients():
    def program(call, x):
        hidden = clipped(2 * x)
        arrived = clipped(call(1, torch.sin, hidden))
        return [(arrived + hidden + call(2, torch.exp, 2 * arrived)).sum()]

    check(program, leaf(8))
    check(lambda call, x: [(x * call(1, torch.sin, x)).sum()], clipped(leaf(8)))


@ours
@pytest.mark.parametrize("is_hooked_first", [True, False])
def test_a_hook_keeps_its_place_when_a_sent_tensor_is_changed(is_hooked_first):
    def program(call, x):
        hidden = clipped(2 * x) if is_hooked_first else 2 * x
        arrived = call(1, torch.neg, hidden)
        hidden.mul_(1.2)
        return [(arrived + (hidden if is_hooked_first else clipped(hidden))).sum()]

    check(program, leaf(8))


@ours
@pytest.mark.parametrize("call", [here, on])
def test_passes_that_threads_start_at_once_in_one_context_add_up(call):
    x = leaf(1)
    for _ in range(20):
        with dist_autograd.context() as context, ThreadPoolExecutor(4) as threads:
            roots = [[call(1, torch.sum, x)] for _ in range(4)]
            list(threads.map(dist_autograd.backward, [context] * 4, roots))
            assert dist_autograd.get_gradients(context)[x] == 4


def test_a_callback_records_its_graph_whatever_mode_the_waiter_is_in():
    x = leaf(1)
    with dist_autograd.context() as context:
        first = rpc.rpc_async(1, slowly, (0.05, x))
        second = first.then(lambda done: 7 * done.wait())
        with torch.no_grad():
            first.wait()
        dist_autograd.backward(context, [second.wait().sum()])
        assert dist_autograd.get_gradients(context)[x] == 7


def mix(call, seed, depth, *inputs):
    """A random graph, with shared weights, unused results and calls within calls."""
    chance = random.Random(seed)
    values = list(inputs)
    for _ in range(chance.randrange(1, 9)):
        a, b = chance.choice(values), chance.choice(values[-2:])
        kind = chance.randrange(5 if depth else 3)
        if kind >= 3:
            values += call(chance.randrange(4), mix, call, chance.random(), depth - 1, a, b)
        else:
            values += [[(a * b).tanh()], [a + b], torch.stack([a, b]).sin().unbind()][kind]
    return chance.sample(values, 2)


@ours
def test_random_graphs_have_the_gradients_of_one_process():
    for seed in range(150):

        def program(call, *leaves, seed=seed):
            return [each.square().sum() for each in mix(call, seed, 2, *leaves)]

        check(program, *(leaf(2, seed=n) for n in range(3)), passes=1 + seed % 2)


class Pause(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        STATE["counted"] = counters("worker1")
        return gradient


def pause(x):
    return Pause.apply(x)


def counted():
    return STATE["counted"]


@ours
def test_the_counters_follow_contexts_and_passes():
    with dist_autograd.context() as context:
        dist_autograd.backward(context, [on(1, pause, leaf(1))])
    assert (on(1, counted)["contexts"], on(1, counted)["backward_passes"]) == (1, 1)
