"""Whole messages, in order and once, whatever becomes of the packets."""

import os

import msgpack
from harness import ServerTest, open_parameter, pulling, pushing
from link import BODY, CHUNK, FIRST_NODE, TENSOR, Packet, Status, chunks

from client import F32, REQUEST, Tensor, floats


def noise(size):
    return Tensor(F32, [size // 4], os.urandom(size))


def request(call, function, *args, timeout=None):
    return [REQUEST, call, 0, function, timeout, None, 0, 0, 0, args]


class Channels(ServerTest):
    def test_tensors_of_every_size_go_both_ways(self):
        client = self.member()
        for size in [0, 4, 8192, 8196, 16388, CHUNK, CHUNK + 4, 20 * CHUNK + 12]:
            with self.subTest(size):
                tensor = noise(size)
                self.assertEqual(client.call("gw.reshape", tensor, tensor.shape), tensor)

    def test_a_long_body_and_several_parts_go_both_ways(self):
        client = self.member("python")
        value = [noise(CHUNK + 4), os.urandom(2 * CHUNK), noise(9000), noise(8)]
        self.assertEqual(client.call("gw.barrier", [client.id], value), {"python": value})

    def test_a_call_overtakes_a_transfer_and_transfers_take_turns(self):
        client = self.member()
        channel = client.channel()
        tensors = {1001: noise(2 * CHUNK), 1002: noise(2 * CHUNK)}
        transfers = []
        for call, tensor in tensors.items():
            parts = []
            body = client.pack(request(call, "gw.reshape", tensor, tensor.shape), FIRST_NODE, parts)
            transfer = channel.send_body(body, parts)
            transfers.append([(chunk, transfer) for chunk in chunks(tensor.elements)])
        for turn in zip(*transfers, strict=True):
            self.assertEqual(client.call("gw.relu", floats(-1)), floats(0))
            self.assertEqual(client.replies, {})
            for chunk, transfer in turn:
                channel.send_numbered(TENSOR, chunk, transfer)
        self.assertEqual({call: client.finish(call) for call in tensors}, tensors)

    def test_packets_share_a_frame_and_the_last_payload_may_have_its_own(self):
        client = self.client()
        bodies = [msgpack.packb(request(call, "gw.ping")) for call in (1001, 1002)]
        first, second = (Packet(BODY, b, sequence=i, number=len(b)) for i, b in enumerate(bodies))
        frame = bytes(first) + bytes(second).removesuffix(second.payload)
        client.connections[FIRST_NODE].socket.send_multipart([frame, second.payload])
        self.assertEqual([client.finish(1001), client.finish(1002)], [None, None])

    def test_further_fields_and_unknown_messages_are_ignored(self):
        client = self.client()
        body = msgpack.packb([*request(1001, "gw.ping"), ["", "", 0, "more"], "more"])
        header = msgpack.packb([BODY, len(body), 0, 1, len(body), 0, 0, *range(8)])
        client.channel().send(msgpack.packb([77, "a kind of the future"]))
        client.connections[FIRST_NODE].send(header + body)
        self.assertIsNone(client.finish(1001))

    def test_time_spent_waiting_to_be_sent_counts_against_the_deadline(self):
        client = self.client()
        body = msgpack.packb(request(1001, "gw.ping", timeout=60_000))
        client.connections[FIRST_NODE].send(Packet(BODY, body, number=len(body), age=60_000))
        with self.assert_fails(Status.TIMEOUT, "before it could start"):
            client.finish(1001)

    def test_the_first_node_relays_until_there_is_a_connection(self):
        client = self.member()
        second = self.second_server(client)
        large = noise(3 * CHUNK)
        self.assertEqual(client.call("gw.reshape", large, large.shape, to=second), large)
        client.dial(client.members[second].address, second)
        self.assertEqual(client.call("gw.reshape", large, large.shape, to=second), large)


class Faults(ServerTest):
    def setUp(self):
        super().setUp()
        self.pusher = self.member()
        open_parameter(self.pusher, 0)

    def push(self):
        return self.pusher.start(*pushing(1))

    def assert_pushes_were_applied(self, count):
        self.pusher.finish(self.push())  # it runs after any that are left
        self.assertEqual(self.pusher.call(*pulling()), floats(-count - 1))

    def test_a_reconnect_repeats_no_call_and_loses_no_reply(self):
        push = self.push()
        watcher = self.client()
        watcher.wait_until(lambda: watcher.call(*pulling()) == floats(-1))
        self.assertTrue(self.pusher.channel().unacknowledged)
        self.pusher.dial(self.server.address)
        self.assertIsNone(self.pusher.finish(push))
        self.assert_pushes_were_applied(1)

    def test_a_transfer_goes_on_after_a_reconnect(self):
        client, large = self.pusher, noise(24 * CHUNK)
        call = client.start("gw.reshape", large, large.shape)
        client.dial(self.server.address)
        client.wait_until(lambda: client.incomplete and client.incomplete[0][1].parts[0])
        client.dial(self.server.address)
        self.assertEqual(client.finish(call), large)

    def test_a_probe_shows_what_the_server_has_missed(self):
        channel = self.pusher.channel()
        transmit, channel.transmit = channel.transmit, lambda packet: None
        lost = self.push()
        channel.transmit = transmit
        early = self.push()
        self.assertEqual([self.pusher.finish(lost), self.pusher.finish(early)], [None, None])
        self.assert_pushes_were_applied(2)

    def test_the_server_sends_again_what_was_lost(self):
        push = self.push()
        while self.pusher.connections[FIRST_NODE].receive().kind != BODY:
            continue
        self.assertIsNone(self.pusher.finish(push))
        self.assert_pushes_were_applied(1)
