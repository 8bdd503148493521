"""Real `gradwire serve` processes on loopback, in a scratch folder. GRADWIRE names the command."""

import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import numpy as np

PATIENCE = 60
PLANTED = str(Path(os.environ["GRADWIRE"]).parent / "tests" / "planted")


def wait_until(condition):
    limit = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < limit, "it never came about"
        time.sleep(0.05)


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


class JobTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "GRADWIRE_KEY": "the tests' key",
            "GRADWIRE_EVENTS": str(self.folder),
            "no_proxy": "*",
        }

    def start(self, *arguments, **settings):
        return subprocess.Popen(
            [os.environ["GRADWIRE"], *map(str, arguments)],
            cwd=self.folder,
            env=self.environment | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def gradwire(self, *arguments, status=0, **settings):
        with self.start(*arguments, **settings) as command:
            try:
                output = command.communicate(timeout=PATIENCE)[0]
            finally:
                command.kill()
        self.assertEqual(command.returncode, status, output)
        return output

    def serve(self, *arguments):
        """Returns its address."""
        server = self.enterContext(self.start("serve", "--listen", "127.0.0.1:0", *arguments))
        self.addCleanup(server.kill)
        line = server.stdout.readline()
        self.assertIn("is serving on", line)
        return line.split()[-1]

    def serve_two(self, *arguments):
        first = self.serve(*arguments)
        self.serve("--join", first)
        return first

    def put(self, job, name, array):
        np.save(self.folder / "put.npy", array)
        self.gradwire("import", job, name, "put.npy")

    def get(self, job, name):
        self.gradwire("export", job, name, "got.npy")
        return np.load(self.folder / "got.npy")

    def assert_identical(self, actual, expected):
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        self.assertTrue(actual.tobytes() == expected.tobytes())
