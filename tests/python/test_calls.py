import asyncio
import json
import os
import pickle
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from waiting import eventually

import gradwire as gw


def has_kept(job, name):
    return job.call("helper", "evaluate", "args[0] in kept", name)


def test_an_exception_arrives_with_its_traceback(job, helper):
    with pytest.raises(gw.RemoteError) as raised:
        job.call("helper", "divide", 1, 0)
    for words in "helper", "ZeroDivisionError: division by zero", "in divide: return a / b":
        assert words in str(raised.value)
    assert str(raised.value).splitlines()[1].startswith('  File "')
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.outcome) == (gw.RemoteError, gw.Outcome.RAN_AND_FAILED)


def test_a_long_error_keeps_its_start_and_its_last_frame(job, helper):
    with pytest.raises(gw.RemoteError, match=r"KeyError: '%s雪") as raised:
        job.call("helper", "descend", 50, "%s" + "雪" * 5000)
    assert str(raised.value).endswith("raise KeyError(message)")


def test_a_function_that_goes_wrong_in_other_ways_leaves_its_node_serving(job, helper):
    for source, words in [("sys.exit(3)", "SystemExit"), ("{1}", "set"), ("job.close()", "own")]:
        with pytest.raises(gw.Error, match=words):
            job.call("helper", "evaluate", source)
    with pytest.raises(gw.RemoteError, match="missing 1 required"):
        job.call("helper", "divide", 1)
    assert job.call("helper", "divide", 1, 2) == 0.5


def test_each_kind_of_failure_has_its_class(job, helper):
    with pytest.raises(gw.NotFoundError, match="nothing"):
        job.call("helper", "nothing")
    with pytest.raises(gw.NotFoundError, match="nothing"):
        job.call("helper", "evaluate", "job.call('tester', 'nothing')")
    with pytest.raises(TimeoutError) as raised:
        job.call("helper", "wait_for_cancel", timeout=0.05)
    assert isinstance(raised.value, gw.DeadlineError)
    with pytest.raises(gw.DeadlineError), job.scope(timeout=0.05):
        job.call("helper", "wait_for_cancel")
    with pytest.raises(ValueError, match="timeout"):
        job.call("helper", "echo", 1, timeout=float("nan"))
    pending = job.call_async("helper", "wait_for_cancel")
    helper.kill()
    with pytest.raises(gw.PeerLostError, match="helper"):
        pending.result()
    job.close()
    for use in lambda: job.call("helper", "echo", 1), lambda: job.register(print), job.serve:
        with pytest.raises(gw.ClosedError):
            use()


def test_bad_options_are_named():
    for options, words in [({"role": "boss"}, "boss"), ({"name": "a b"}, "a b")]:
        with pytest.raises(gw.InvalidError, match=words):
            gw.connect(**options)


def test_calls_nest_both_ways(job, helper):
    job.register(lambda depth: depth and 1 + job.call("helper", "bounce", depth - 1), "bounce")
    assert job.call("helper", "bounce", 40) == 40


def test_a_function_can_answer_with_a_future(job, helper):
    job.register(lambda a, b: job.call_async("helper", "divide", a, b), "forward")
    assert job.call("tester", "forward", 6, 3) == 2
    with pytest.raises(gw.RemoteError, match="ZeroDivisionError"):
        job.call("tester", "forward", 6, 0)
    spent = job.call_async("helper", "echo", [1])
    job.register(lambda: spent, "again")
    assert spent.result() == job.call("tester", "again") == [1]


def test_threads_share_a_job_and_its_futures(job, helper):
    futures = [job.call_async("helper", "echo", [n]) for n in range(300)]

    def work(n):
        own = [job.call("helper", "echo", n) for _ in range(200)]
        return set(own), [each.result()[0] for each in futures]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [({n}, list(range(300))) for n in range(4)]


def test_a_future_outlasts_a_timeout_and_can_be_cancelled(job, helper):
    future = job.call_async("helper", "wait_for_cancel")
    called_back = threading.Event()
    future.add_done_callback(lambda _: called_back.set())
    eventually(lambda: has_kept(job, "began"))
    for timeout in 0, 0.01:
        with pytest.raises(gw.DeadlineError):
            future.result(timeout)
    assert not future.done() and not called_back.is_set()
    future.cancel()
    with pytest.raises(gw.CancelledError):
        future.result()
    assert called_back.wait(30)
    eventually(lambda: has_kept(job, "cancelled"))


def test_dropped_futures_and_sends_still_run(job, helper):
    for n in range(100):
        job.call_async("helper", "keep", n, None)
        job.send("helper", "keep", -1 - n, None)
    eventually(lambda: job.call("helper", "evaluate", "len(kept)") == 200)


def test_futures_can_be_awaited(job, helper):
    async def main():
        stuck = asyncio.ensure_future(job.call_async("helper", "wait_for_cancel"))
        assert await asyncio.gather(*(job.call_async("helper", "echo", n) for n in range(50))) == [
            *range(50)
        ]
        with pytest.raises(gw.RemoteError):
            await job.call_async("helper", "divide", 1, 0)
        eventually(lambda: has_kept(job, "began"))
        stuck.cancel()

    asyncio.run(main())
    eventually(lambda: has_kept(job, "cancelled"))
    with pytest.raises(gw.InvalidError, match="async"):
        job.register(main)


def test_references_can_be_passed_on(job, helper):
    theirs = job.remote("helper", "divide", 1, 4)
    job.call("helper", "keep", "ours", job.share({"n": 1}))
    assert (theirs.owner, theirs.fetch()) == ("helper", 0.25)
    assert job.call("helper", "evaluate", "[kept['ours'].fetch(), args[0].fetch()]", theirs) == [
        {"n": 1},
        0.25,
    ]
    with pytest.raises(gw.RemoteError, match="ZeroDivisionError"):
        job.remote("helper", "divide", 1, 0).fetch()


def test_python_and_c_call_each_other(job, start, monkeypatch):
    monkeypatch.setenv("GRADWIRE_JOIN", job.address)
    start(os.environ["GRADWIRE_PEER"], "c")
    eventually(lambda: job.count() == 2)
    job.register(lambda x: {"doubled": 2 * x}, "double")
    assert job.call("c", "relay", "tester", "double", np.arange(3))["doubled"].tolist() == [0, 2, 4]
    tally = job.remote("c", "tally", 5).fetch()
    assert tally.call("add", 2) == 7
    del tally
    eventually(lambda: job.call("c", "tallies") == 0)


def test_a_trace_has_the_calls_of_its_steps(job, helper, tmp_path):
    file = tmp_path / "trace.json"
    job.register(lambda depth: 0, "bounce")
    with job.trace(file):
        for _ in range(3):
            with job.scope("lesson", step=True):
                job.call("helper", "bounce", 1)
    job.call("helper", "divide", 1, 1)
    names = [event.get("name") for event in json.loads(file.read_text())["traceEvents"]]
    assert names.count("lesson") == 3 and names.count("bounce") >= 6 and "divide" not in names
    report = subprocess.check_output([os.environ["GRADWIRE"], "trace", file], text=True)
    assert "helper" in report


def test_a_curve_is_recorded(tmp_path):
    with gw.connect(tensorboard=tmp_path) as job:
        job.record("held-out loss", 0.5, step=3)
    assert any(b"held-out loss" in file.read_bytes() for file in tmp_path.rglob("*tfevents*"))
