import pickle
import time
import weakref

import pytest
import torch
from library import (
    STATE,
    WORKERS,
    counters,
    echo,
    eventually,
    fail,
    fetch,
    my_name,
    on,
    ours,
    rpc,
    same,
    slowly,
)

pytestmark = pytest.mark.usefixtures("cluster")


def test_a_reference_comes_at_once_and_fetching_waits():
    began = time.monotonic()
    slow = rpc.remote(1, slowly, (1, "late"))
    assert time.monotonic() - began < 0.9
    rrefs = [rpc.remote(n % 4, torch.full, ((2,), n)) for n in range(40)]
    assert [each.to_here().tolist() for each in rrefs] == [[n, n] for n in range(40)]
    assert slow.to_here() == "late"


def add_in_place(a, b):
    assert a.is_owner() and a.local_value() is a.local_value()
    a.local_value().add_(b.local_value())


def test_the_owner_reads_references_in_place_even_before_they_have_values():
    a, b = (rpc.remote(1, slowly, (0.1, torch.tensor(n))) for n in (1, 2))
    on(1, add_in_place, a, b)
    assert a.to_here() == 3


def wrap_twice(value):
    return [rpc.RRef(value), rpc.RRef([value])]


def test_an_owner_sends_its_references_as_arguments_and_as_results():
    value = torch.ones(1)
    own = rpc.RRef(value)
    assert on(1, fetch, own) == 1
    assert on(1, echo, own).local_value() is value
    assert [each.to_here() for each in on(1, wrap_twice, 7)] == [7, [7]]


class Watched:
    def __init__(self):
        STATE["watched"] = weakref.ref(self)

    def ping(self):
        return my_name()


def is_freed():
    return STATE["watched"]() is None


def hold(rref):
    STATE["held"] = rref


def ping_held():
    return STATE["held"].rpc_sync().ping()


def test_a_value_lives_until_its_last_holder_lets_go():
    passed = rpc.rpc_async(2, hold, (rpc.remote(1, Watched),))
    passed.wait()
    assert on(2, ping_held) == "worker1"
    assert not on(1, is_freed)
    on(2, hold, None)
    eventually(lambda: on(1, is_freed))


def create_on(*owners):
    return [rpc.remote(owner, my_name) for owner in owners]


def test_references_outlive_the_function_that_made_them_and_nest_in_values():
    assert on(1, create_on, 2)[0].to_here() == "worker2"
    outers = [rpc.remote(1, create_on, (2, 3, 0)) for _ in range(20)]
    for outer in outers:
        assert [inner.to_here() for inner in outer.to_here()] == ["worker2", "worker3", "worker0"]


@pytest.mark.parametrize("owner", [0, 1])
def test_fetching_reports_a_failed_creation(owner):
    rref = rpc.remote(owner, fail)
    for _ in range(2):
        with pytest.raises(ValueError, match="expected failure"):
            rref.to_here()


def test_any_holder_knows_the_owner_and_only_that_has_the_object():
    rref = rpc.remote(1, echo, (1,))
    assert rref.owner() == rpc.get_worker_info("worker1") != rpc.RRef(1).owner()
    assert rref.owner_name() == "worker1" and not rref.is_owner()
    with pytest.raises(RuntimeError, match="worker1"):
        rref.local_value()
    with pytest.raises(RuntimeError, match="(?i)rref.*pickled"):
        pickle.dumps(rref)


class Tally:
    def __init__(self):
        self.total = 0

    def add(self, amount, times=1):
        self.total += amount * times
        return self.total

    @rpc.functions.async_execution
    def ask(self, to):
        return rpc.rpc_async(to, echo, (self.total,))


@pytest.mark.parametrize("owner", [0, 1])
def test_an_objects_methods_run_on_its_owner_in_all_three_styles(owner):
    tally = rpc.remote(owner, Tally)
    assert tally.rpc_sync().add(1) == 1
    assert tally.rpc_async().add(2, times=2).wait() == 5
    assert tally.remote().add(1).to_here() == 6
    assert tally.rpc_sync().ask(2) == tally.remote().ask(2).to_here() == 6
    with pytest.raises(AttributeError, match="subtract"):
        tally.rpc_sync().subtract(1)
    same(rpc.remote(owner, torch.ones, ((2,),)).rpc_sync().view(1, 2), torch.ones(1, 2))


def is_confirmed(rref):
    return rref.confirmed_by_owner()


def test_a_reference_that_a_function_gets_is_confirmed():
    rref = rpc.remote(1, echo, (1,))
    assert on(2, is_confirmed, rref)
    eventually(rref.confirmed_by_owner)


def test_a_fetch_that_times_out_leaves_the_reference_good():
    rref = rpc.remote(1, slowly, (0.5, 1))
    with pytest.raises(RuntimeError):
        rref.to_here(timeout=0.05)
    assert rref.to_here() == 1


@ours
def test_the_counters_follow_the_references():
    rrefs = [rpc.remote(1, echo, (n,)) for n in range(5)]
    assert [each.to_here() for each in rrefs] == list(range(5))
    assert [counters(each)["owned_values"] for each in WORKERS] == [0, 5, 0, 0]
