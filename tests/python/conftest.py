import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import gradwire as gw

HERE = Path(__file__).parent


@pytest.fixture(scope="session", autouse=True)
def key():
    os.environ["GRADWIRE_KEY"] = os.urandom(16).hex()


@pytest.fixture
def start():
    """Starts a program, or Python source after `import gradwire as gw`."""
    started = []

    def start(*command, source=None):
        if source:
            prelude = "import os, sys, time, numpy as np, gradwire as gw\n"
            command = [sys.executable, "-u", "-c", prelude + textwrap.dedent(source), *command]
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def job():
    with gw.connect(name="tester", timeout=30) as job:
        yield job


@pytest.fixture
def helper(job, start):
    """The node "helper", with the functions of helper.py."""
    process = start(sys.executable, HERE / "helper.py", job.address)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


@pytest.fixture
def servers(job, start):
    """Two stock servers."""
    serve = [os.environ["GRADWIRE"], "serve", "--listen", "127.0.0.1:0", "--join", job.address]
    processes = [start(*serve) for _ in range(2)]
    for process in processes:
        assert process.stdout.readline(), process.stderr.read()
    return processes
