"""Each of these has a job of its own, in processes of its own."""

import multiprocessing
import os
import signal
import threading
import time

import pytest
import torch
import torch.distributed as dist
from library import (
    IS_OURS,
    STATE,
    assert_drains,
    counters,
    dist_autograd,
    echo,
    fetch,
    leaf,
    my_name,
    on,
    ours,
    rpc,
    slowly,
)
from processes import Event, free_port, join, serve

import gradwire as gw


def alone(rank):
    join(rank, 1)
    assert (
        on(0, echo, 1) == rpc.rpc_async(0, echo, (1,)).wait() == rpc.remote(0, abs, (1,)).to_here()
    )
    with pytest.raises(RuntimeError, match="already initialized"):
        join(rank, 1)
    rpc.shutdown()
    with pytest.raises(RuntimeError, match="not been initialized"):
        on(0, my_name)


def test_a_job_of_one_calls_itself_starts_once_and_stays_shut_down(processes):
    processes.run(alone, 1)


def again_and_again(rank):
    for _ in range(8):
        join(rank, 3)
        stale = rpc.remote((rank + 1) % 3, my_name)
        assert stale.to_here() == f"worker{(rank + 1) % 3}"
        rpc.shutdown()
        with pytest.raises(gw.ClosedError):
            stale.to_here()


@ours
def test_a_job_starts_anew_on_the_same_port(processes):
    processes.run(again_and_again, 3)


def start_wrongly(rank):
    for name in "", "a b", "a.b", "é", "x" * 64:
        with pytest.raises(ValueError, match="name must be"):
            rpc.init_rpc(name, rank=0, world_size=1)
    wrong = {
        "env://, tcp://": {"init_method": "udp://127.0.0.1:1"},
        "no device maps": {"device_maps": {"worker1": {0: 0}}},
        "rpc_timeout": {"rpc_timeout": -2},
    }
    for text, options in wrong.items():
        with pytest.raises(ValueError, match=text):
            join(0, 1, **options)
    with pytest.raises(ValueError, match="rank must be at most 0"):
        join(1, 1)
    with pytest.raises(ValueError, match="rank is not given"):
        rpc.init_rpc("a", world_size=1)
    port = os.environ.pop("MASTER_PORT")
    with pytest.raises(ValueError, match="MASTER_PORT"):
        join(0, 1)
    os.environ.update(MASTER_PORT=port, RANK="0", WORLD_SIZE="1")
    rpc.init_rpc("trainer:0-a_b")
    assert on("trainer:0-a_b", my_name) == rpc.remote(0, my_name).owner_name() == "trainer:0-a_b"
    with pytest.raises(ValueError, match="serving"):
        on(0, rpc.shutdown)
    rpc.shutdown()


@ours
def test_a_bad_start_is_refused_with_its_reason_and_a_good_one_can_follow(processes):
    processes.run(start_wrongly, 1)


def take_a_taken_name(rank):
    if rank == 1:
        with pytest.raises(RuntimeError, match="already has a node named 'worker0'"):
            join(1, 2, name="worker0")
    serve(rank, 2)


@ours
def test_a_name_that_is_taken_is_refused(processes):
    processes.run(take_a_taken_name, 2)


def meet_by(rank, method):
    time.sleep(0.2 * (rank == 0))
    join(rank, 2, init_method=method)
    assert on(1 - rank, my_name) == f"worker{1 - rank}"
    rpc.shutdown()


@pytest.mark.parametrize("scheme", ["tcp", "file"])
def test_workers_meet_by_an_address_or_a_file(processes, tmp_path, scheme):
    place = f"127.0.0.1:{free_port()}" if scheme == "tcp" else tmp_path / "meeting"
    processes.run(meet_by, 2, f"{scheme}://{place}")


def beside_a_process_group(rank):
    from gradwire.torch.nn import DistributedDataParallel

    if rank < 2:
        dist.init_process_group("gloo", rank=rank, world_size=2)
    join(rank, 3)
    if rank < 2:
        model = DistributedDataParallel(torch.nn.Linear(1, 1), find_unused_parameters=True)
        with dist_autograd.context() as context:
            dist_autograd.backward(context, [on(2, torch.sum, model(torch.tensor([1.0 + rank])))])
            assert dist_autograd.get_gradients(context)[model.module.weight].item() == 1.5
        theirs = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        with dist_autograd.context(), pytest.warns(match="does not average a context's"):
            theirs(torch.ones(1))
        dist.destroy_process_group()
    rpc.shutdown()


@ours
def test_a_process_group_keeps_its_port_and_says_who_trains_together(processes):
    processes.run(beside_a_process_group, 3)


def leave_work_behind(rank):
    join(rank)
    if rank == 1:
        time.sleep(0.3)
        futures = [rpc.rpc_async(n % 4, slowly, (0.01, n)) for n in range(100)]
        cycle = [rpc.remote(2, echo, (1,))]
        cycle.append(cycle)
    rpc.shutdown()
    if rank == 1:
        assert [each.wait() for each in futures] == list(range(100))


def test_a_graceful_shutdown_serves_all_work_and_releases_references(processes):
    processes.run(leave_work_behind, 4)


def chain_at_shutdown(rank):
    join(rank, 2)
    if rank == 0:
        last = rpc.rpc_async(1, slowly, (0.2,)).then(lambda _: slowly(0.3) or on(1, my_name))
    rpc.shutdown()
    assert rank or last.wait() == "worker1"


@ours
def test_a_graceful_shutdown_waits_for_callbacks(processes):
    processes.run(chain_at_shutdown, 2)


def leak(rank):
    join(rank, 2)
    held = rpc.remote(1, echo, (1,)) if rank == 0 else None
    if held:
        with pytest.raises(RuntimeError, match="1 reference leaked"):
            rpc.shutdown()
    else:
        rpc.shutdown()


@ours
def test_strict_checking_reports_references_that_remain(processes):
    processes.run(leak, 2, GRADWIRE_CHECK_LEAKS="1")


def come_and_go(rank, joined, finished):
    if rank:
        joined.wait()
    join(rank, None)
    if rank:
        assert on("worker0", on, "worker1", my_name) == "worker1"
        rpc.shutdown()
        finished.set()
    else:
        joined.set()
        finished.wait()
        rpc.shutdown()


def test_with_no_fixed_size_a_worker_joins_late_and_leaves_early(processes):
    processes.run(come_and_go, 2, Event(), Event())


def die_soon():
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGKILL)).start()


def outlive_a_peer():
    join(0, 3)
    x = leaf(2)
    with dist_autograd.context() as context:
        loss = on(1, torch.sum, x)
        pending, rref = rpc.rpc_async(1, slowly, (30,), timeout=0), rpc.remote(1, echo, (1,))
        on(1, die_soon)
        for attempt in pending.wait, rref.to_here, lambda: dist_autograd.backward(context, [loss]):
            with pytest.raises(gw.PeerLostError, match="worker1"):
                attempt()
    with pytest.raises(gw.PeerLostError, match="worker1"):
        rpc.rpc_async("worker1", my_name, timeout=0).wait()
    assert on(2, my_name) == "worker2"
    rpc.shutdown()


@ours
def test_a_death_fails_calls_and_passes_by_name_and_the_rest_go_on(processes):
    processes.start(outlive_a_peer)
    for rank in 1, 2:
        processes.start(serve, rank, 3)
    assert processes.finish() == [0, -signal.SIGKILL, 0]


def open_and_die():
    with dist_autograd.context():
        STATE["held"] = rpc.remote(2, on, (0, torch.exp, leaf(2)))
        STATE["held"].to_here()
        assert counters("worker0")["contexts"] == counters("worker2")["contexts"] == 1
        os.kill(os.getpid(), signal.SIGKILL)


def watch_an_opener_die():
    join(0, 3)
    with pytest.raises(gw.PeerLostError):
        on(1, open_and_die)
    assert_drains(["worker0", "worker2"])
    rpc.shutdown()


@ours
def test_a_dead_workers_contexts_and_references_are_released(processes):
    processes.start(watch_an_opener_die)
    for rank in 1, 2:
        processes.start(serve, rank, 3)
    assert processes.finish() == [0, -signal.SIGKILL, 0]


def tally(x):
    STATE["runs"] = STATE.get("runs", 0) + 1
    return x * STATE["runs"]


def pass_references_on(rank):
    join(rank, 3)
    if rank == 0:
        x = leaf(1)
        for runs in range(1, 4):
            with dist_autograd.context() as context:
                dist_autograd.backward(context, [on(2, fetch, rpc.remote(1, tally, (x,)))])
                assert dist_autograd.get_gradients(context)[x] == runs
        assert_drains(["worker0", "worker1", "worker2"])
    rpc.shutdown()


@ours
@pytest.mark.parametrize(
    "faults",
    [
        "drop gw.ref.* first=3, drop gw.context.* first=2",
        "delay gw.ref.* ms=100 percent=30, repeat * percent=50",
    ],
)
def test_lost_late_and_repeated_messages_change_nothing(processes, faults):
    processes.run(pass_references_on, 3, GRADWIRE_FAULTS=faults)


def meet_delays(rank):
    join(rank, 2)
    if rank == 0:
        with pytest.raises(gw.DeadlineError):
            rpc.rpc_async(1, echo, (1,), timeout=0.1).wait()
        assert rpc.rpc_async(1, echo, (1,), timeout=10).wait() == 1
        with pytest.raises(gw.DeadlineError, match="was to create it"):
            rpc.remote(1, echo, (1,), timeout=0.1).to_here()
        assert_drains(["worker0", "worker1"])
    rpc.shutdown()


@ours
def test_a_request_that_is_held_up_past_its_timeout_fails(processes):
    faults = "delay torch.rpc_async* ms=400 first=2, delay torch.remote* ms=400"
    processes.run(meet_delays, 2, GRADWIRE_FAULTS=faults)


def ask_after(seconds):
    return slowly(seconds) or on(0, my_name)


def use_default_timeout(rank):
    join(rank, 2, rpc_timeout=2)
    if rank == 0:
        late, patient = (rpc.rpc_async(1, slowly, (2.5, 1), timeout=t) for t in (-1, 10))
        unlimited = rpc.rpc_async(1, slowly, (2.5, 1), timeout=0)
        actor = rpc.remote(1, ask_after, (2.5,)) if IS_OURS else None
        with pytest.raises(RuntimeError, match="timeout|in time"):
            late.wait()
        assert patient.wait() == unlimited.wait() == 1
        assert not actor or actor.to_here() == "worker0"
    rpc.shutdown()


def test_the_default_timeout_holds_unless_a_call_has_its_own(processes):
    processes.run(use_default_timeout, 2)


def block_together():
    STATE["all"].wait(20)


def use_many_threads(rank):
    STATE["all"] = threading.Barrier(40)
    join(rank, 1, num_worker_threads=40)
    torch.futures.wait_all([rpc.rpc_async(0, block_together) for _ in range(40)])
    rpc.shutdown()


def test_as_many_functions_run_at_once_as_there_are_worker_threads(processes):
    processes.run(use_many_threads, 1)


def refuse_in_child():
    with pytest.raises(gw.ClosedError):
        on(0, my_name)


def fork_and_interrupt(rank):
    join(rank, 2)
    if rank == 0:
        data = on(1, torch.arange, 8)
        loader = torch.utils.data.DataLoader(data, 4, num_workers=1, multiprocessing_context="fork")
        assert torch.cat(list(loader)).equal(data)
        child = multiprocessing.get_context("fork").Process(target=refuse_in_child)
        child.start()
        child.join()
        assert child.exitcode == 0
        signal.signal(signal.SIGINT, signal.default_int_handler)
        future = rpc.rpc_async(1, slowly, (1, "done"))
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            future.wait()
        assert not future.done() and future.wait() == "done"
    rpc.shutdown()


@ours
def test_a_forked_loader_and_ctrl_c_harm_nothing(processes):
    processes.run(fork_and_interrupt, 2)


def refuse_pickles(rank):
    join(rank, None)
    with gw.connect(f"127.0.0.1:{int(os.environ['MASTER_PORT']) + 100}", name="native"):
        with pytest.raises(gw.NotFoundError, match="no function of that name"):
            on("native", my_name)
    rpc.shutdown()


@ours
def test_a_node_that_init_rpc_did_not_start_runs_no_pickled_call(processes):
    processes.run(refuse_pickles, 1)
