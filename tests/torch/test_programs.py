"""Whole programs, started as their users would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from library import ours
from processes import free_port

pytestmark = ours
EXAMPLES = Path(__file__).parents[2] / "examples" / "torch"


def run(*command, **environment):
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=180
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("name, lines", [("parameter_server", 1), ("pipeline", 1), ("hybrid", 2)])
def test_an_example_learns_under_torchrun(name, lines):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3"]
    place = "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    output = run(*torchrun, *place, EXAMPLES / f"{name}.py").stdout
    accuracies = list(map(float, re.findall(r"accuracy ([\d.]{5})", output)))
    assert len(accuracies) == lines and min(accuracies) > 0.9


LAUNCHED = """
import os, gradwire as gw, torch  # in this order, and the other tests have the other
import gradwire.torch.rpc as rpc
from gradwire.torch.nn import Embedding

rpc.init_rpc("trainer" + os.environ["GRADWIRE_RANK"])
rows = Embedding(None, 2, name="rows", optimizer=gw.SGD(lr=1), init=0.0)
rows(torch.arange(100)).sum().backward()
rows.step()
gw.torch.job().barrier()
product = torch.nn.functional.conv1d(torch.ones(4, 8, 64), torch.ones(8, 8, 3))
print(rows(torch.arange(100)).unique().tolist(), rpc.rpc_sync(0, torch.max, (product,)).item())
rpc.shutdown()
"""


def test_our_launcher_places_the_workers_and_its_servers_keep_their_tables():
    launcher = os.environ["GRADWIRE"], "run", "--servers", "2", "--workers", "2", "--"
    assert run(*launcher, sys.executable, "-c", LAUNCHED).stdout.count("[-2.0] 24.0") == 2


def test_torchrun_places_servers_and_workers_alike():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3", "--no-python"]
    place = "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    program = os.environ["GRADWIRE"], "serve", "--servers=1", sys.executable, "-c", LAUNCHED
    assert run(*torchrun, *place, *program).stdout.count("[-2.0] 24.0") == 2


UNTIDY = """
import time, torch
import gradwire.torch.autograd as dist_autograd
import gradwire.torch.rpc as rpc

rpc.init_rpc("alone", rank=0, world_size=1)
context = dist_autograd.context()
context.__enter__()
held = rpc.remote(0, torch.exp, (torch.ones(1 << 20, requires_grad=True),))
futures = [rpc.rpc_async(0, torch.neg, (held.to_here(),)).then(id) for _ in range(20)]
print("the end")
"""


def test_a_program_may_exit_with_everything_open():
    done = run(sys.executable, "-c", UNTIDY, MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
    assert (done.stdout, done.stderr) == ("the end\n", "")
