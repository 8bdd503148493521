import json
import os
import subprocess
import time

import pytest
import torch
from library import dist_autograd, echo, leaf, on, ours, rpc, slowly

from gradwire.torch import job

pytestmark = [ours, pytest.mark.usefixtures("cluster")]


class Trace:
    def __init__(self, file):
        self.events = json.loads(file.read_text())["traceEvents"]
        named = (each for each in self.events if each["name"] == "process_name")
        self.workers = {each["pid"]: each["args"]["name"] for each in named}

    def spans(self, worker, category):
        return [
            each
            for each in self.events
            if (each["ph"], each["cat"], self.workers[each["pid"]]) == ("X", category, worker)
        ]

    def names(self, worker, category):
        return [each["name"] for each in self.spans(worker, category)]

    def seconds_of_call(self, name):
        begin, end = (each["ts"] for each in self.events if each["name"] == name)
        return (end - begin) / 1e6


@rpc.functions.async_execution
def answer_later():
    return rpc.rpc_async(2, slowly, (0.1,))


def test_each_style_of_call_is_named_and_lasts_until_it_is_done(tmp_path):
    with job().trace(tmp_path / "trace.json"):
        rpc.rpc_sync(1, slowly, (0.1,))
        rpc.rpc_async(1, answer_later).wait()
        rpc.remote(3, slowly, (0.1,)).to_here()
    trace = Trace(tmp_path / "trace.json")
    for call in (
        "sync torch.rpc_sync#slowly: worker0 -> worker1",
        "async torch.rpc_async#answer_later: worker0 -> worker1",
        "async torch.rpc_async#slowly: worker1 -> worker2",
        "remote torch.remote#slowly: worker0 -> worker3",
    ):
        assert trace.seconds_of_call(call) >= 0.095


def labelled(x):
    with job().scope("ours"), torch.profiler.record_function("theirs"):
        return x @ x


@pytest.mark.parametrize("details", [False, True])
def test_a_callees_labels_show_and_on_request_its_ops_with_shapes_and_memory(tmp_path, details):
    with job().trace(tmp_path / "trace.json", details=details), dist_autograd.context() as context:
        dist_autograd.backward(context, [on(1, labelled, leaf(2, 2)).sum()])
    labels = Trace(tmp_path / "trace.json").names("worker1", "label")
    if not details:
        assert labels == ["ours"]
        return
    assert {"ours", "theirs", "gave float64[2, 2]: 32 bytes"} <= set(labels)
    assert labels.count("aten::mm(float64[2, 2], float64[2, 2])") == 3  # two are the backward's


def test_windows_on_the_whole_job_nest_and_each_has_its_own_time(tmp_path):
    def through_worker2(function):
        on(2, on, 1, function, 0)

    with job().trace(tmp_path / "outer.json", whole_job=True):
        through_worker2(echo)
        with job().trace(tmp_path / "inner.json", whole_job=True):
            through_worker2(slowly)
        through_worker2(abs)
    for name, functions in ("outer", ["echo", "slowly", "abs"]), ("inner", ["slowly"]):
        served = Trace(tmp_path / f"{name}.json").names("worker1", "serve")
        assert [each.partition("#")[2] for each in served if "#" in each] == functions


class Slow(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        time.sleep(0.3)
        return gradient


def descend(path, x):
    return on(path[0], descend, path[1:], 2 * x) if path else Slow.apply(x)


def test_a_slow_backward_step_three_hops_deep_is_found(tmp_path):
    file = tmp_path / "trace.json"
    with job().trace(file), dist_autograd.context() as context:
        dist_autograd.backward(context, [descend([1, 2, 3], leaf(2)).sum()])
    trace = Trace(file)
    (whole,) = trace.spans("worker0", "pass")
    for worker in "worker1", "worker2", "worker3":
        assert {"gradient sent", "gradient received"} <= set(trace.names(worker, "gradient"))
        assert all(each["dur"] < whole["dur"] for each in trace.spans(worker, "backward"))
    report = subprocess.check_output([os.environ["GRADWIRE"], "trace", file], text=True)
    (cause,) = (line for line in report.splitlines() if "Largest cause" in line)
    assert "compute on worker3" in cause and "worker2's call of 'torch.rpc_sync#descend'" in cause
