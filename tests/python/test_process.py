"""Signals, the GIL, forks and exits."""

import os
import signal
import sys

import pytest
from waiting import output_of

import gradwire as gw

WAITS = {
    "call": "job.call('helper', 'wait_for_cancel')",
    "result": "job.call_async('helper', 'wait_for_cancel').result()",
    "barrier": "job.barrier([job.name, 'helper'])",
    "group": "job.group([job.name, 'helper'])",
    "serve": "job.serve()",
    "join": "gw.connect(workers=2, timeout=600)",
    "join through a silent port": "gw.connect(f'127.0.0.1:{silent.getsockname()[1]}', timeout=600)",
    "join through a dead etcd": "gw.connect('etcd://127.0.0.1:1', timeout=600)",
    "shutdown": "job.shutdown()",
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(job, helper, start, wait):
    # The signal comes from another thread, which so shows that the GIL was free.
    source = f"""
        import signal, socket, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        silent = socket.create_server(("127.0.0.1", 0))
        job = gw.connect(sys.argv[1], timeout=600)
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), {signal.SIGINT:d})).start()
            {WAITS[wait]}
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert output_of(start(job.address, source=source)) == "interrupted\n"


def test_holding_the_gil_for_longer_than_the_silence_is_no_death(job, helper):
    assert job.call("helper", "hold_the_gil", 12) is None
    assert job.call("helper", "echo", 1) == 1


def test_a_forked_child_harms_nothing(job, helper, start):
    source = """
        import multiprocessing, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
        job = gw.connect(sys.argv[1])
        array = job.call("helper", "echo", np.ones(1 << 20))
        reference = job.remote("helper", "echo", 7)
        def load(n):
            try:
                reference.fetch()
            except gw.ClosedError as error:
                return n + array.sum(), "forked" in str(error)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(load, range(2)) == [(1 << 20, True), (1 + (1 << 20), True)])
        if not os.fork():
            array[:] = 5
            del reference
            sys.exit()
        print(os.wait()[1], reference.fetch(), array[0], job.call("helper", "echo", 8))
    """
    assert output_of(start(job.address, source=source)) == "True\n0 7 1.0 8\n"


def test_exit_with_work_under_way_is_clean(job, helper, start):
    source = """
        job = gw.connect(sys.argv[1], name="leaver")
        job.register(lambda: np.ones(1 << 16), "work")
        reference = job.remote("helper", "echo", np.ones(9))
        waiting = job.call_async("helper", "wait_for_cancel")
        job.call_async("helper", "evaluate", "time.sleep(0.05)").add_done_callback(id)
        job.send("helper", "evaluate", "[job.call('leaver', 'work').size for _ in range(10**6)]")
        time.sleep(0.05)
    """
    for _ in range(5):
        assert output_of(start(job.address, source=source)) == ""


def test_a_function_that_never_returns_does_not_stop_the_exit(start):
    source = """
        import threading
        began = threading.Event()
        job = gw.connect()
        job.register(lambda: (began.set(), time.sleep(1000)), "stuck")
        job.send(job.name, "stuck")
        began.wait()
    """
    process = start(source=source)
    assert "still running" in process.communicate(timeout=60)[1]
    assert process.returncode == 0


@pytest.mark.parametrize("ending", ["job.close()", "pass"])
def test_pushes_that_nobody_waited_for_are_applied(job, servers, start, ending):
    source = f"""
        job = gw.connect(sys.argv[1])
        w = job.parameter("w", init=np.zeros(100_000), optimizer=gw.SGD(lr=1))
        for _ in range(100):
            w.push_async(np.ones(100_000))
        {ending}
    """
    output_of(start(job.address, source=source))
    assert set(job.parameter("w").pull()) == {-100}


def test_the_example_runs_under_the_launcher(start):
    example = os.path.dirname(__file__) + "/../../examples/python/fit_line.py"
    run = [os.environ["GRADWIRE"], "run", "--servers", "1", "--workers", "2", "--"]
    assert start(*run, sys.executable, example).communicate()[0].count("y = 3.00 x -1.00") == 2


def test_the_version_is_the_commands(start):
    assert gw.__version__ in output_of(start(os.environ["GRADWIRE"], "--version"))
