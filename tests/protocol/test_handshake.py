"""Who gets in."""

import os
import socket
import subprocess
import time
from contextlib import suppress

import msgpack
import zmq
from harness import KEY, ServerTest, launch
from link import BODY, FIRST_NODE, HELLO, PATIENCE, PROOF, REFUSAL, Packet, Status, curve_options
from zmq.utils.monitor import recv_monitor_message

from client import REQUEST, Tensor, floats

ASSIGNING = [REQUEST, 1, 0, "gw.store.swap", None, None, 0, 0, 0, ["taken", 0, "yes"]]
SCOUTS_GREETING = 11  # bytes; ZeroMQ sends only 10 before it has heard any


def request_packet():
    body = msgpack.packb(ASSIGNING)
    return Packet(BODY, body, number=len(body))


class Handshake(ServerTest):
    def test_newcomers_get_ids_of_their_own_in_one_job(self):
        first, second = self.client(), self.client()
        self.assertEqual((first.id, second.id), (2, 3))
        self.assertEqual(first.job, second.job)

    def test_an_unknown_version_is_told_so(self):
        with self.assert_refused(Status.PROTOCOL, "version 99 is unknown.*speaks version 1"):
            self.stranger().exchange(HELLO, "gradwire", 99, {"the rest": "may differ"})

    def test_unknown_features_and_further_fields_are_ignored(self):
        stranger = self.stranger()
        stranger.greet(features=1 << 63, more=["more", {"to": "come"}])
        self.assertEqual(stranger.prove(KEY)[1], 2)

    def test_a_wrong_key_is_refused_and_logged(self):
        stranger = self.stranger()
        stranger.greet()
        with self.assert_refused(Status.DENIED, "wrong key"):
            stranger.prove("another key")
        self.assertIn("refused a connection with 127.0.0.1: wrong key", self.server.warnings())

    def test_a_proof_is_good_for_one_connection(self):
        first, second = self.stranger(), self.stranger()
        first.greet()
        second.exchange(HELLO, "gradwire", 1, 0, first.nonces[:16])
        with self.assert_refused(Status.DENIED, "wrong key"):
            second.exchange(PROOF, 0, 0, FIRST_NODE, first.sign(KEY, PROOF, 0, 0, FIRST_NODE))

    def test_a_routing_id_that_another_connection_could_take_over_is_refused(self):
        with self.assert_refused(Status.PROTOCOL, "must not set a routing id"):
            self.stranger(options={zmq.ROUTING_ID: b"worker"}).greet()

    def test_nothing_is_acted_on_before_the_key_is_proved(self):
        wrong_proof = Packet(PROOF, msgpack.packb([0, 0, FIRST_NODE, bytes(32)]))
        hello = Packet(HELLO, msgpack.packb(["gradwire", 1, 0, bytes(16)]))
        for before, status, words in [
            ([], Status.PROTOCOL, "the key must be proved first"),
            ([hello], Status.PROTOCOL, "the key must be proved first"),
            ([hello, wrong_proof], Status.DENIED, "wrong key"),
        ]:
            stranger = self.stranger()
            stranger.send(b"".join(map(bytes, [*before, request_packet()])))
            with self.subTest(len(before)), self.assert_refused(status, words):
                while True:
                    stranger.receive()
        client = self.client()
        self.assertEqual(client.call("gw.store.get", "taken"), [0, None])
        client.channel().send(request_packet().payload)
        self.assertEqual(client.call("gw.store.get", "taken")[1], "yes")

    def test_a_proof_for_a_forgotten_greeting_is_told_that_it_is_late(self):
        with self.assert_refused(Status.TIMEOUT, "took too long"):
            self.stranger().exchange(PROOF, 0, 0, FIRST_NODE, bytes(32))

    def test_a_node_whose_handshake_took_too_long_dials_again(self):
        listener = zmq.Context.instance().socket(zmq.ROUTER)
        self.addCleanup(listener.close, 0)
        listener.set(zmq.RCVTIMEO, PATIENCE * 1000)
        port = listener.bind_to_random_port("tcp://127.0.0.1")
        with launch(["--join", f"127.0.0.1:{port}"], {}, stderr=subprocess.PIPE) as node:
            try:
                for status, text in [(Status.TIMEOUT, "too late"), (Status.DENIED, "never")]:
                    route, _hello = listener.recv_multipart()
                    refusal = Packet(REFUSAL, msgpack.packb([status, text]))
                    listener.send_multipart([route, bytes(refusal)])
                self.assertIn("never", node.communicate(timeout=PATIENCE)[1])
            finally:
                node.kill()

    def test_a_listener_that_greets_otherwise_is_noticed_without_zeromq(self):
        """Only the first connection of each dial is answered, and none is closed."""
        curve = b"\xff" + bytes(8) + b"\x7f\3\1CURVE".ljust(55, b"\0")
        for greeting in curve, b"SSH-2.0\r\n":
            with self.subTest(greeting), socket.create_server(("127.0.0.1", 0)) as listener:
                listener.settimeout(0.1)
                address = f"127.0.0.1:{listener.getsockname()[1]}"
                with launch(["--join", address], {}, stderr=subprocess.PIPE) as node:
                    try:
                        self.greet_scouts(listener, greeting, node)
                    finally:
                        node.kill()
                    self.assertIn("only one of the two encrypts", node.stderr.read())

    def greet_scouts(self, listener, greeting, node):
        deadline = time.monotonic() + PATIENCE
        while node.poll() is None and time.monotonic() < deadline:
            with suppress(TimeoutError, ConnectionError):
                connection = listener.accept()[0]
                self.addCleanup(connection.close)
                if len(connection.recv(64)) == SCOUTS_GREETING:
                    connection.sendall(greeting)

    def test_a_dialler_of_another_job_or_node_is_turned_away(self):
        client = self.client()
        for job, listener in [(client.job ^ 1, FIRST_NODE), (client.job, 7)]:
            stranger = self.stranger()
            stranger.greet()
            with self.assert_refused(Status.PEER_LOST, "taken over its address"):
                stranger.prove(KEY, job, client.id, listener)

    def test_another_member_refers_a_newcomer_to_the_first_node(self):
        client = self.member()
        second = self.second_server(client)
        stranger = self.stranger(client.members[second].address)
        stranger.greet()
        with self.assert_refused(Status.NOT_FOUND, "not the job's first node") as caught:
            stranger.prove(KEY)
        self.assertEqual(caught.exception.referral, (self.server.address, second))


class Encrypted(ServerTest):
    settings = {"ENCRYPT": 1}

    def test_calls_and_whole_chunks_pass(self):
        large = Tensor(0, [1 << 20], os.urandom(4 << 20))
        self.assertEqual(self.member().call("gw.reshape", large, large.shape), large)

    def test_servers_reach_each_other(self):
        client = self.member()
        second = self.second_server(client)
        kept = client.remote("gw.relu", floats(-1, 2))
        client.dial(client.members[second].address, second)
        self.assertEqual(client.call("gw.add", kept, 1, to=second), floats(1, 3))

    def test_only_the_keys_that_the_jobs_key_gives_are_let_in(self):
        public, secret = zmq.curve_keypair()
        own_pair = {zmq.CURVE_PUBLICKEY: public, zmq.CURVE_SECRETKEY: secret}
        for name, options in [
            ("no encryption", {}),
            ("another job's keys", curve_options("another key")),
            ("the right listener, but another dialler", curve_options(KEY) | own_pair),
        ]:
            with self.subTest(name), zmq.Context.instance().socket(zmq.DEALER) as socket:
                for option, value in options.items():
                    socket.set(option, value)
                outcomes = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
                with socket.get_monitor_socket(outcomes) as monitor:
                    socket.connect(f"tcp://{self.server.address}")
                    event = recv_monitor_message(monitor)["event"]
                    socket.disable_monitor()
                self.assertEqual(event, zmq.EVENT_DISCONNECTED)
