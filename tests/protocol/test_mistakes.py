"""What is malformed or past a limit gets a clear error, and the server goes on serving."""

import socket
import struct

import msgpack
import zmq
from harness import ServerTest, open_parameter
from link import ACK, BODY, CHUNK, FIRST_NODE, HELLO, PATIENCE, SIZES, TENSOR, Packet, Status

from client import (
    DID_NOT_RUN,
    EXT_PARAMETER,
    EXT_REFERENCE,
    EXT_SPARSE,
    EXT_TENSOR,
    F32,
    REQUEST,
    Tensor,
    extension,
    floats,
)

GIB = 1 << 30
PROTOCOL, LIMIT, INVALID = Status.PROTOCOL, Status.LIMIT, Status.INVALID


def sizes(*numbers):
    return Packet(SIZES, struct.pack(f"<{len(numbers)}Q", *numbers))


def hello(*fields):
    return Packet(HELLO, msgpack.packb(fields))


def tensor(shape, elements, dtype=F32, device=0):
    return extension(EXT_TENSOR, dtype, device, shape, elements, 0)


def nested(depth):
    return [nested(depth - 1)] if depth else None


def nils(count):
    return struct.pack(">BI", 0xDD, count) + b"\xc0" * count


class MistakeTest(ServerTest):
    def setUp(self):
        super().setUp()
        self.client().call("gw.relu", floats(1))
        self.memory = self.server.peak_memory()

    def assert_no_memory_was_taken(self):
        self.assertLess(self.server.peak_memory() - self.memory, GIB)


class Packets(MistakeTest):
    def assert_channel_refuses(self, status, words, *packets):
        client = self.client()
        for sequence, packet in enumerate(packets):
            packet.sequence = sequence
            client.connections[FIRST_NODE].send(packet)
        with self.subTest(words), self.assert_refused(status, words):
            client.wait_until(lambda: False)

    def test_malformed_headers_and_greetings(self):
        for frame, words in [
            (b"", "not an array of whole numbers"),
            (b"\xdd\xff\xff\xff\xff", "not an array of whole numbers"),
            (b"\x92\x00\xcd\x01", "not an array of whole numbers"),
            (msgpack.packb([HELLO]), "not an array of whole numbers"),
            (msgpack.packb([HELLO, -1]), "not an array of whole numbers"),
            (msgpack.packb([0] * 16), "not an array of whole numbers"),
            (msgpack.packb([99, 0]), "out of range"),
            (msgpack.packb([BODY, CHUNK + 1]), "out of range"),
            (msgpack.packb([ACK, 0, 0, 0, 0, 0, 1 << 32]), "out of range"),
            (msgpack.packb([HELLO, 5]) + b"1234", "cut short"),
            (Packet(HELLO, b"\xdd\xff\xff\xff\xff"), "cut short"),
            (Packet(HELLO, b"\xc1"), "not msgpack"),
            (Packet(HELLO, b"\x90\x00"), "bytes follow"),
            (hello("other", 1, 0, bytes(16)), "not gradwire's"),
            (hello("gradwire", 1, 0, bytes(16), bytes(2048)), "not gradwire's"),
            (hello("gradwire", 1, 0, bytes(15)), "greeting is malformed"),
        ]:
            stranger = self.stranger()
            stranger.send(frame)
            with self.subTest(bytes(frame)[:20]), self.assert_refused(PROTOCOL, words):
                stranger.receive()
        self.assert_no_memory_was_taken()

    def test_packets_that_do_not_fit_the_channel(self):
        body = Packet(BODY, b"\x90", number=1)
        for words, *packets in [
            ("never sent", Packet(ACK, ack=5)),
            ("out of turn", hello("gradwire", 1, 0, bytes(16))),
            ("does not fit", Packet(BODY, b"", number=1)),
            ("does not fit", Packet(BODY, b"ab", number=1)),
            ("does not fit", Packet(BODY, b"a", number=3), Packet(BODY, b"a", number=4)),
            ("does not fit", Packet(BODY, b"a", number=3), sizes(1)),
            ("does not fit", Packet(SIZES, bytes(7))),
            ("does not fit", sizes(1), sizes(1)),
            ("does not fit", Packet(TENSOR, b"a", number=9)),
            ("does not fit", sizes(1), Packet(TENSOR, b"a", number=1)),
            ("does not fit", sizes(1), body, Packet(TENSOR, b"ab", number=1)),
            ("tensor of 0 bytes", sizes(0)),
        ]:
            self.assert_channel_refuses(PROTOCOL, words, *packets)

    def test_sizes_past_the_limits(self):
        for words, packet in [
            ("body of 67108865 bytes", Packet(BODY, b"a", number=(64 << 20) + 1)),
            ("body of 2147483648 bytes", Packet(BODY, b"a", number=2 * GIB)),
            ("tensor of 17179869185 bytes", sizes(2 * GIB, 16 * GIB + 1)),
            ("outside a message's limits", sizes(*[2 * GIB] * 16)),
            ("under 65536 large tensors", sizes(*[1 << 16] * 65536)),
        ]:
            self.assert_channel_refuses(LIMIT, words, packet)
        self.assert_no_memory_was_taken()

    def test_an_oversize_frame_ends_the_connection(self):
        stranger = self.stranger()
        stranger.greet()
        with stranger.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            stranger.send(bytes(CHUNK + 2049))
            self.assertTrue(monitor.poll(PATIENCE * 1000))
            stranger.socket.disable_monitor()

    def test_another_protocol_does_not_hold_up_the_server(self):
        host, port = self.server.address.split(":")
        with socket.create_connection((host, int(port))) as browser:
            browser.sendall(b"GET / HTTP/1.1\r\n\r\n" * 20)
            self.assertIsNone(self.client().call("gw.ping"))


class Messages(MistakeTest):
    def test_malformed_values(self):
        client = self.client()
        one = tensor([1], bytes(4))
        for status, argument, words in [
            (INVALID, tensor([3], bytes(4)), r"4 bytes do not make f32\[3\]"),
            (PROTOCOL, tensor([1], 1), "not in the message"),
            (PROTOCOL, tensor([1], bytes(4), dtype=99), "tensor has missing or wrong"),
            (PROTOCOL, tensor([1], bytes(4), device=99), "tensor has missing or wrong"),
            (PROTOCOL, tensor([-1], bytes(4)), "tensor has missing or wrong"),
            (PROTOCOL, msgpack.ExtType(EXT_TENSOR, b"\xdd\xff\xff\xff\xff"), "cut short"),
            (PROTOCOL, extension(EXT_SPARSE, 1, 2, one), "sparse tensor has missing or wrong"),
            (INVALID, extension(EXT_SPARSE, 1, one, one), "expected an i64 vector"),
            (PROTOCOL, extension(EXT_REFERENCE, 0, 1, 1), "reference has missing or wrong"),
            (PROTOCOL, extension(EXT_PARAMETER, 1), "reference has missing or wrong"),
            (PROTOCOL, extension(77), "extension 77 is unknown"),
        ]:
            with self.subTest(words), self.assert_fails(status, words, DID_NOT_RUN):
                client.call("gw.ping", argument)

    def test_values_at_the_limits_pass_and_those_past_them_do_not(self):
        client = self.client()
        for fitting, excessive, status, words in [
            (nested(24), nested(25), LIMIT, "24 deep"),
            ((1 << 63) - 1, 1 << 63, LIMIT, "signed 64-bit"),
            (tensor([1] * 8, bytes(4)), tensor([1] * 9, bytes(4)), PROTOCOL, "wrong fields"),
            (tensor([0, 4 * GIB], b""), tensor([0, 4 * GIB + 1], b""), LIMIT, "16 GiB a tensor"),
        ]:
            with self.subTest(words):
                client.call("gw.ping", fitting)
                with self.assert_fails(status, words, DID_NOT_RUN):
                    client.call("gw.ping", excessive)
        self.assert_no_memory_was_taken()

    def test_a_request_that_cannot_be_parsed_is_still_answered(self):
        client = self.client()
        start = msgpack.packb([REQUEST, 7, 0, "gw.ping", None, [2, 1], 0, 0, 0, None])[:-1]
        for status, words, arguments in [
            (LIMIT, "nested too deeply", b"\x91" * 100_000 + b"\xc0"),
            (LIMIT, "at most 2097152 elements", nils(1 << 21)),
            (LIMIT, "at most 2097152 elements", nils(60 << 20)),
            (PROTOCOL, "cut short", b"\xdd\xff\xff\xff\xff"),
            (PROTOCOL, "not msgpack", b"\x91\xc1"),
            (PROTOCOL, "bytes follow", b"\x90\x00"),
        ]:
            client.channel().send(start + arguments)
            with self.subTest(words), self.assert_fails(status, words, DID_NOT_RUN):
                client.finish(7)
        self.assert_no_memory_was_taken()
        client.channel().send(start + nils((1 << 21) - 12))
        self.assertIsNone(client.finish(7))

    def test_a_reply_that_cannot_be_parsed_fails_its_call(self):
        client = self.member()
        client.functions["gw.fetch"] = lambda peer, reference: nested(100)
        with self.assert_fails(LIMIT, "nested too deeply"):
            client.call("gw.relu", client.share(floats(1)))

    def test_a_malformed_one_way_call_gives_its_room_back(self):
        client = self.member()
        ticket = client.start("gw.admit", 1000, False, ticket=0)
        self.await_counter(client, "admitted_requests", 1)
        client.send("gw.ping", nested(100), ticket=ticket)
        self.await_counter(client, "admitted_requests", 0)

    def test_names_past_their_limits(self):
        client = self.client()
        with self.assert_fails(Status.NOT_FOUND, "no function"):
            client.call("f" * 127)
        with self.assert_fails(PROTOCOL, "envelope"):
            client.call("f" * 128)
        with self.assert_fails(LIMIT, "over 63 bytes"):
            client.join("n" * 64)
        with self.assert_fails(LIMIT, "over 255 bytes"):
            open_parameter(client, 1, name="p" * 256)
        client.join("n" * 63)
        open_parameter(client, 1, name="p" * 255)

    def test_a_refused_request_still_takes_its_transfer(self):
        client = self.client()
        with self.assert_fails(INVALID, "do not make", DID_NOT_RUN):
            client.call("gw.relu", Tensor(F32, [1], bytes(3 * CHUNK)))
        self.await_counter(client, "admitted_requests", 0)

    def test_malformed_envelopes(self):
        client = self.client()
        whole = [REQUEST, 7, 0, "gw.ping", None, None, 0, 0, 0, []]
        cut = [whole[:count] for count in range(2, len(whole))]
        mistyped = [[*whole[:at], 0.5, *whole[at + 1 :]] for at in range(2, len(whole))]
        for fields in cut + mistyped:
            client.channel().send(msgpack.packb(fields))
            with self.subTest(fields), self.assert_fails(PROTOCOL, "envelope|arguments"):
                client.finish(7)

    def test_a_result_cannot_be_both_sent_and_kept(self):
        with self.assert_fails(PROTOCOL, "envelope", DID_NOT_RUN):
            self.client().call("gw.ping", keep=1)

    def test_a_message_with_no_call_to_answer_is_logged(self):
        client = self.member("python")
        client.channel().send(b"\xdd\xff\xff\xff\xff")
        client.call("gw.ping")
        self.assertIn("from python: a message is malformed", self.server.warnings())
        self.assert_no_memory_was_taken()
