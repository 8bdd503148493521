"""Gives each test a real `gradwire serve` on loopback. GRADWIRE names the command."""

import os
import re
import subprocess
import tempfile
import unittest
from contextlib import contextmanager
from pathlib import Path

from link import FIRST_NODE, PATIENCE, Connection, Refused

from client import Client, Failed, floats

KEY = "the tests' key"


def launch(arguments, settings, **streams):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GRADWIRE_")}
    # A client is silent whenever its test is busy with something else.
    defaults = {"KEY": KEY, "THREADS": 1, "SILENCE_MS": 10 * PATIENCE * 1000}
    own = {f"GRADWIRE_{name}": str(value) for name, value in (defaults | settings).items()}
    command = [os.environ["GRADWIRE"], "serve", "--listen", "127.0.0.1:0", *arguments]
    return subprocess.Popen(command, env=inherited | own, text=True, **streams)


PARAMETER_ID = 1 << 32 | 1 << 20
W = ["w", PARAMETER_ID]  # the target of the parameter that open_parameter makes


def terms(shape, name="w", **more):
    place = {"id": PARAMETER_ID, "servers": [FIRST_NODE], "block": 1 << 20}
    return {"name": name, "shape": shape} | place | more


def open_parameter(client, *weights, rate=1, name="w"):
    settings = {"learning_rate": rate}
    client.call("gw.parameter.open", terms([len(weights)], name), 0, floats(*weights), settings, [])


def pushing(*gradient):
    return "gw.parameter.push", FIRST_NODE, W, 0, 0, floats(*gradient)


def pulling():
    return "gw.parameter.pull", FIRST_NODE, W, 0


class Server:
    def __init__(self, arguments, settings):
        self.log = tempfile.TemporaryFile("a+")
        self.process = launch(arguments, settings, stdout=subprocess.PIPE, stderr=self.log)
        self.address = self.process.stdout.readline().rpartition(" ")[2].strip()

    def warnings(self):
        return os.pread(self.log.fileno(), 1 << 20, 0).decode()

    def peak_memory(self):
        """In bytes, and including what was allocated but never touched."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmPeak:\s*(\d+)", status)[1]) << 10

    def stop(self):
        with self.process, self.log:
            try:
                self.process.terminate()
                assert self.process.wait(PATIENCE) == 0, self.warnings()
            finally:
                self.process.kill()


class ServerTest(unittest.TestCase):
    settings = {}  # the server's environment, without the prefix GRADWIRE_

    def setUp(self):
        self.server = self.start_server()

    def tearDown(self):
        """Whatever a test has sent, the server still serves. It must then stop cleanly."""
        self.assertEqual(self.client().call("gw.relu", floats(-1, 2)), floats(0, 2))

    def start_server(self, *arguments):
        server = Server(arguments, self.settings)
        self.addCleanup(server.stop)
        self.assertTrue(server.address, server.warnings())
        return server

    def second_server(self, client):
        """Returns its id, once a client that has joined has heard of it."""
        known = set(client.members)
        self.start_server("--join", self.server.address)
        # Or that server would wait for the client's last acknowledgement before it stopped.
        self.addCleanup(client.call, "gw.store.leave", ticket=0)
        return client.wait_until(lambda: set(client.members) - known).pop()

    def stranger(self, address=None, options=None):
        connection = Connection(address or self.server.address, options)
        self.addCleanup(connection.close)
        return connection

    def client(self):
        """One that has proved the key."""
        client = Client(self.server.address, KEY, "ENCRYPT" in self.settings)
        self.addCleanup(client.close)
        return client

    def member(self, name=""):
        client = self.client()
        client.join(name)
        return client

    def await_counter(self, client, name, value, node=FIRST_NODE):
        def read():
            return client.call("gw.counters", to=node, ticket=0)[name]

        client.wait_until(lambda: read() == value)

    @contextmanager
    def assert_refused(self, status, words):
        with self.assertRaisesRegex(Refused, words) as caught:
            yield caught
        self.assertEqual(caught.exception.status, status, caught.exception)

    @contextmanager
    def assert_fails(self, status, words, outcome=None):
        with self.assertRaisesRegex(Failed, words) as caught:
            yield
        self.assertEqual(caught.exception.status, status, caught.exception)
        if outcome is not None:
            self.assertEqual(caught.exception.outcome, outcome)
