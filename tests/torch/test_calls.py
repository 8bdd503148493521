import collections
import threading
import time

import numpy as np
import pytest
import torch
from library import (
    STATE,
    WORKERS,
    echo,
    eventually,
    fail,
    my_name,
    on,
    on_all,
    ours,
    rpc,
    same,
    slowly,
)

import gradwire as gw

pytestmark = pytest.mark.usefixtures("cluster")
Pair = collections.namedtuple("Pair", "first second")


def test_a_worker_is_reached_by_name_by_rank_and_by_its_descriptor():
    info = rpc.get_worker_info("worker2")
    assert (info.name, info.id, rpc.get_worker_info().id) == ("worker2", 2, 0)
    assert [on(to, my_name) for to in ("worker2", 2, info)] == ["worker2"] * 3
    assert on(1, echo, info) == info
    for unknown in "nobody", 4, -1:
        with pytest.raises(RuntimeError):
            on(unknown, my_name)
    with pytest.raises(RuntimeError, match="nobody"):
        rpc.get_worker_info("nobody")


@pytest.mark.parametrize("to", ["worker0", "worker1"])
def test_all_three_styles_run_builtins_and_functions_with_keywords(to):
    x = torch.ones(2)
    same(rpc.rpc_sync(to, torch.add, (x, 1)), x + 1)
    same(rpc.rpc_async(to, torch.add, args=(x, x), kwargs={"alpha": 2}).wait(), 3 * x)
    same(rpc.remote(to, slowly, (0,), {"value": x}).to_here(), x)
    with pytest.raises(TypeError, match="callable"):
        rpc.rpc_sync(to, "add")


def test_values_and_their_structure_arrive_intact():
    plain = [None, True, 2**70, 0.1, "é\0", b"\0", (1,), {3}, Pair(1, [2]), range(3)]
    assert on(1, echo, plain) == plain
    assert type(on(1, echo, plain)[8]) is Pair
    x, sparse = torch.randn(3, 4), torch.sparse_coo_tensor([[0, 2, 0]], [1.0, 2.0, 3.0], (4,))
    back = on(1, echo, {"dense": [x, x, x.t()], "sparse": (sparse,), "array": np.arange(3)})
    same(back["dense"], [x, x, x.t()])
    assert back["dense"][0] is back["dense"][1]
    same(back["sparse"][0].to_dense(), sparse.to_dense())
    assert back["array"].tolist() == [0, 1, 2]
    assert on(1, echo, x.requires_grad_()).requires_grad


@pytest.mark.parametrize(
    "dtype",
    "float16 bfloat16 float32 float64 complex64 int8 uint8 int16 int32 int64 bool".split(),
)
def test_tensors_of_every_type_and_layout_arrive_intact(dtype):
    x = torch.arange(24).view(2, 3, 4).to(getattr(torch, dtype))
    forms = [x, x.permute(2, 0, 1), x[:, 1, ::2], x[0, 0, 1], x[:0], x[1, :1, 1].expand(5)]
    forms += [x[1, 1, 1].expand(1), x.view(2, 3, 4, *[1] * 7)]
    same(on(1, echo, forms), forms)


@ours
def test_rarer_tensors_and_modules_arrive_intact():
    z = torch.randn(3, dtype=torch.complex128)
    forms = [z.conj(), z.conj().imag, torch.eye(3).to_sparse_csr(), torch.empty(2, device="meta")]
    same(on(1, echo, forms)[:3], forms[:3])
    module = torch.nn.Linear(2, 2)
    module.bias.requires_grad_(False).tag = "kept"
    back = on(1, echo, module)
    assert type(back.weight) is torch.nn.Parameter and back.weight.requires_grad
    assert back.bias.tag == "kept" and not back.bias.requires_grad
    same(back.state_dict(), module.state_dict())


@ours
def test_large_pickles_and_many_tensors_arrive_intact():
    blob = bytes(range(256)) * (70 << 12)
    assert on(1, echo, blob) == blob
    assert torch.stack(on(1, echo, list(torch.arange(5000)))).equal(torch.arange(5000))


def total_later(x):
    time.sleep(0.05)
    return x.sum().item()


def kept_tensor(kind):
    array = STATE.setdefault("array", np.zeros(1 << 22, np.float32))
    tensor = STATE.setdefault("tensor", torch.zeros(1 << 22))
    return {"itself": tensor, "view": tensor[1:], "array": torch.from_numpy(array)}[kind]


@ours
def test_what_was_sent_may_be_changed_at_once():
    x = torch.ones(1 << 22)
    futures = [rpc.rpc_async(to, total_later, (x,)) for to in (0, 1)]
    rref = rpc.remote(1, total_later, (x,))
    x.zero_()
    assert [*torch.futures.wait_all(futures), rref.to_here()] == [1 << 22] * 3
    on(0, torch.Tensor.add_, x, 1)
    assert not x.any()


@ours
def test_a_result_is_lent_only_if_nothing_else_can_reach_it():
    from gradwire.torch._messages import pack, seal

    def is_lent(make):
        return not isinstance(seal(pack(make(), None))[0], np.ndarray)

    assert is_lent(lambda: torch.zeros(1 << 20))
    assert not is_lent(lambda: torch.zeros(1 << 20).share_memory_())
    assert not any(is_lent(lambda k=kind: kept_tensor(k)) for kind in ("itself", "view", "array"))


class Fussy(Exception):
    def __init__(self, one, two):
        super().__init__(f"fussy {one} {two}")


def raise_fussy():
    raise Fussy(1, 2)


def test_a_functions_exception_reaches_the_caller_and_the_callee_serves_on():
    with pytest.raises(ValueError, match="(?s)worker1.*first line\nsecond line") as raised:
        on(1, fail, "first line\nsecond line")
    assert "in fail" in str(raised.value)
    with pytest.raises(RuntimeError, match="fussy 1 2"):
        on(1, raise_fussy)
    with pytest.raises(RuntimeError, match="size of tensor"):
        on(1, torch.add, torch.ones(2), torch.ones(3))
    assert on(1, echo, 1) == 1


def test_a_function_that_the_callee_lacks_is_an_error():
    def only_here():
        pass

    only_here.__qualname__ = "only_here"
    globals()["only_here"] = only_here
    with pytest.raises((AttributeError, RuntimeError), match="only_here"):
        on(1, only_here)


@ours
def test_what_cannot_be_pickled_and_an_exit_are_errors():
    with pytest.raises(TypeError, match="pickle"):
        on(1, echo, threading.Lock())
    with pytest.raises(TypeError, match="(?s)worker1.*pickle"):
        on(1, threading.Lock)
    with pytest.raises(gw.RemoteError, match="SystemExit") as raised:
        on(1, exec, "raise SystemExit(3)", {})
    assert raised.value.outcome is gw.Outcome.RAN_AND_FAILED


def relay(path, value):
    return rpc.rpc_async(path[0], relay, (path[1:], value + 1)).wait() if path else value


def test_a_function_makes_calls_of_its_own():
    assert on(1, relay, [2, 3, 0], 0) == 3


@ours
def test_far_more_nested_calls_than_threads_finish():
    futures = [rpc.rpc_async(1, relay, ([2, 1, 2, 1], n)) for n in range(100)]
    assert torch.futures.wait_all(futures) == list(range(4, 104))


def burst(count, size):
    others = [each for each in WORKERS if each != my_name()]
    values = [torch.full((size,), n) if size else n for n in range(count)]
    futures = [rpc.rpc_async(others[n % 3], echo, (x,)) for n, x in enumerate(values)]
    same(torch.futures.wait_all(futures), values)


@pytest.mark.parametrize("count, size", [(500, 0), (30, 100_000)])
def test_each_call_of_every_workers_burst_gets_its_own_answer(count, size):
    on_all(WORKERS, burst, count, size)


def test_a_slow_call_of_a_burst_holds_up_no_other():
    futures = [rpc.rpc_async(1, slowly, (1.5 * (n == 10), n)) for n in range(20)]
    assert torch.futures.wait_all(futures[11:]) == list(range(11, 20))
    assert not futures[10].done()
    assert futures[10].wait() == 10


def meet(members):
    from library import job

    time.sleep(0.05 * rpc.get_worker_info().id)
    arrived = time.monotonic()
    return job().exchange(arrived, members), time.monotonic()


@ours
@pytest.mark.parametrize("members", [None, WORKERS[1:3]])
def test_a_barrier_holds_all_its_members_and_gives_each_every_contribution(members):
    for arrivals, left in on_all(members or WORKERS, meet, members):
        assert sorted(arrivals) == (members or WORKERS)
        assert left >= max(arrivals.values())


def test_a_future_gives_the_same_each_time_and_is_completed_once():
    good, bad = rpc.rpc_async(1, slowly, (0.2, 5)), rpc.rpc_async(1, fail)
    assert isinstance(good, torch._C.Future) and not good.done()
    for _ in range(2):
        assert good.wait() == good.value() == 5
        with pytest.raises(ValueError, match="expected failure"):
            bad.wait()
    assert good.done() and bad.done()
    with pytest.raises(RuntimeError):
        good.set_result(6)


def test_many_and_chained_callbacks_each_run_once():
    first, seen = rpc.rpc_async(1, slowly, (0.05, 0)), []
    fanned = [first.then(lambda done, n=n: done.wait() + n) for n in range(20)]
    first.add_done_callback(lambda done: seen.append(done.value()))
    chained = first
    for _ in range(100):
        chained = chained.then(lambda done: done.wait() + 1)
    assert torch.futures.wait_all([*fanned, chained]) == [*range(20), 100]
    assert seen == [0]


def test_a_callback_sees_the_error_and_may_fail_with_another():
    def replace(done):
        with pytest.raises(ValueError, match="expected failure"):
            done.wait()
        fail("the second")

    with pytest.raises(RuntimeError, match="the second"):
        rpc.rpc_async(1, fail).then(replace).wait()


def test_a_callback_may_wait_for_other_calls():
    def ask_others(done):
        return done.wait() + sum(on_all([2, 3], slowly, 0.05, 1))

    futures = [rpc.rpc_async(1, slowly, (0.05, n)).then(ask_others) for n in range(3)]
    assert torch.futures.wait_all(futures) == [2, 3, 4]


@pytest.mark.parametrize("functions", [(fail, fail), (my_name, fail, my_name)])
def test_waiting_for_several_reports_a_failure(functions):
    with pytest.raises(ValueError, match="expected failure"):
        torch.futures.wait_all([rpc.rpc_async(1, each) for each in functions])


@rpc.functions.async_execution
def add_in_chain(x):
    return rpc.rpc_async(2, torch.add, (x, 1)).then(lambda done: done.wait() * 2)


@rpc.functions.async_execution
def add_fanned_out(x):
    futures = [rpc.rpc_async(to, torch.add, (x, to)) for to in (2, 3)]
    return torch.futures.collect_all(futures).then(lambda done: sum(f.wait() for f in done.wait()))


@rpc.functions.async_execution
def fail_later():
    return rpc.rpc_async(2, fail)


@rpc.functions.async_execution
def give_no_future():
    return 1


def test_a_deferred_reply_has_the_final_value_or_error():
    x = torch.ones(2)
    same(on(1, add_in_chain, x), 4 * x)
    same(rpc.rpc_async(1, add_fanned_out, (x,)).wait(), 7 * x)
    same(rpc.remote(1, add_in_chain, (x,)).to_here(), 4 * x)
    with pytest.raises((ValueError, RuntimeError), match="expected failure"):
        on(1, fail_later)
    with pytest.raises(RuntimeError, match="Future"):
        on(1, give_no_future)


@rpc.functions.async_execution
def wait_at_gate():
    return STATE.setdefault("gate", torch.futures.Future())


def open_gate():
    STATE.setdefault("gate", torch.futures.Future()).set_result("open")


def test_a_deferred_reply_holds_no_thread():
    futures = [rpc.rpc_async(1, wait_at_gate) for _ in range(100)]
    on(1, open_gate)
    assert torch.futures.wait_all(futures) == ["open"] * 100


def note(seconds):
    time.sleep(seconds)
    STATE["noted"] = True


def is_noted():
    return "noted" in STATE


def test_a_call_times_out_and_its_late_reply_is_harmless():
    with pytest.raises(RuntimeError, match="timeout|in time"):
        rpc.rpc_sync(1, note, (0.6,), timeout=0.2)
    with pytest.raises(RuntimeError, match="timeout|in time"):
        rpc.rpc_async(1, slowly, (0.4,), timeout=0.1).wait()
    eventually(lambda: on(1, is_noted))
    assert rpc.rpc_sync(1, slowly, (0.2, 1), timeout=0) == 1


def test_a_call_whose_future_is_dropped_still_runs():
    rpc.rpc_async(1, note, (0.05,))
    eventually(lambda: on(1, is_noted))
