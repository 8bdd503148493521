"""Real workers, forked from a process that has imported PyTorch already."""

import gc
import multiprocessing
import os
import random
import socket
import time

from library import WORKERS, rpc

# PyTorch's optimizers import the second on first use, which takes seconds.
_starter = multiprocessing.get_context("forkserver")
_starter.set_forkserver_preload(["processes", "torch._dynamo"])
Event = _starter.Event


def free_port():
    """Below those that the system hands out, and with room for gradwire's offset."""
    while True:
        port = random.SystemRandom().randrange(15000, 29000)
        try:
            for each in port, port + 100:
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", each))
        except OSError:
            continue
        return port


def join(rank, size=4, name=None, **options):
    options = rpc.TensorPipeRpcBackendOptions(**{"rpc_timeout": 30} | options)
    rpc.init_rpc(name or WORKERS[rank], rank=rank, world_size=size, rpc_backend_options=options)


def serve(rank, size=4, **options):
    join(rank, size, **options)
    rpc.shutdown()


def _run(environment, function, args):
    os.environ.update(environment)
    gc.freeze()  # so that a collection is quick
    function(*args)


class Processes:
    """Those of one job."""

    def __init__(self):
        self.environment = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        self.started = []

    def start(self, function, *args, **environment):
        terms = self.environment | environment, function, args
        self.started.append(_starter.Process(target=_run, args=terms))
        self.started[-1].start()
        return self.started[-1]

    def run(self, function, size, *args, **environment):
        """function(rank, *args) in each, all of which must succeed."""
        for rank in range(size):
            self.start(function, rank, *args, **environment)
        assert self.finish() == [0] * size

    def finish(self, seconds=60):
        deadline = time.monotonic() + seconds
        for process in self.started:
            process.join(max(deadline - time.monotonic(), 0))
        return [process.exitcode for process in self.started]

    def kill(self):
        for process in self.started:
            process.kill()
            process.join()
