"""Connections and channels, written from docs/protocol.md and sharing no code with gradwire."""

import hashlib
import hmac
import io
import os
import struct
from collections import deque
from dataclasses import dataclass, replace
from enum import IntEnum

import msgpack
import zmq
from zmq.utils import z85

HELLO, CHALLENGE, PROOF, WELCOME, REFUSAL, BODY, SIZES, TENSOR, ACK, PROBE, ANSWER = range(11)
FIRST_NODE = 1
CHUNK = 1 << 20
PATIENCE = 60  # seconds, after which a wait is taken for a hang

Status = IntEnum(
    "Status",
    "FAILED INVALID NOT_FOUND EXISTS NO_MEMORY LIMIT IO TIMEOUT PEER_LOST REFERENCE_LOST DENIED "
    "PROTOCOL CLOSED CANCELLED",
)


class Refused(Exception):
    """The other end has ended the connection."""

    def __init__(self, status, text, *referral):
        super().__init__(text)
        self.status, self.referral = status, referral


@dataclass
class Packet:
    kind: int
    payload: bytes = b""
    ack: int = 0
    sequence: int = 0
    number: int = 0
    age: int = 0
    via: int = 0

    def __bytes__(self):
        numbers = [self.ack, self.sequence, self.number, self.age, self.via]
        return msgpack.packb([self.kind, len(self.payload), *numbers]) + self.payload


def read_packets(frames):
    stream = io.BytesIO(b"".join(frames))
    while start := stream.read(256):
        unpacker = msgpack.Unpacker()
        unpacker.feed(start)
        kind, length, *numbers = unpacker.unpack()
        stream.seek(unpacker.tell() - len(start), io.SEEK_CUR)
        yield Packet(kind, stream.read(length), *numbers[:5])


def secret_of(key):
    return hashlib.sha256(key.encode().strip()).digest()


def curve_options(key):
    """The socket options of a dialler that encrypts."""
    dialler, listener = (
        z85.encode(hmac.digest(secret_of(key), b"gradwire curve " + end, "sha256"))
        for end in (b"dialler", b"listener")
    )
    return {
        zmq.CURVE_SECRETKEY: dialler,
        zmq.CURVE_PUBLICKEY: zmq.curve_public(dialler),
        zmq.CURVE_SERVERKEY: zmq.curve_public(listener),
    }


class Connection:
    def __init__(self, address, options=None):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        always = {zmq.LINGER: 0, zmq.RECONNECT_IVL: -1, zmq.SNDHWM: 0}
        timeouts = dict.fromkeys([zmq.SNDTIMEO, zmq.RCVTIMEO], PATIENCE * 1000)
        for option, value in (always | timeouts | (options or {})).items():
            self.socket.set(option, value)
        self.socket.connect(f"tcp://{address}")
        self.inbox = deque()

    def close(self):
        self.socket.close()

    def send(self, packet):
        self.socket.send(bytes(packet))

    def has_packet(self, milliseconds):
        return self.inbox or self.socket.poll(milliseconds)

    def receive(self):
        if not self.inbox:
            self.inbox.extend(read_packets(self.socket.recv_multipart()))
        packet = self.inbox.popleft()
        if packet.kind == REFUSAL:
            raise Refused(*msgpack.unpackb(packet.payload))
        return packet

    def exchange(self, kind, *fields):
        self.send(Packet(kind, msgpack.packb(fields)))
        return msgpack.unpackb(self.receive().payload)

    def greet(self, version=1, features=0, more=()):
        nonce = os.urandom(16)
        self.nonces = nonce + self.exchange(HELLO, "gradwire", version, features, nonce, *more)[3]

    def sign(self, key, kind, *parties):
        signed = self.nonces + struct.pack(">4Q", kind, *parties)
        return hmac.digest(secret_of(key), signed, "sha256")

    def prove(self, key, job=0, dialler=0, listener=FIRST_NODE):
        """Returns the job and this node's id."""
        parties = job, dialler, listener
        *parties, proof = self.exchange(PROOF, *parties, self.sign(key, PROOF, *parties))[:4]
        if not hmac.compare_digest(proof, self.sign(key, WELCOME, *parties)):
            raise Refused(Status.DENIED, "the listener does not hold the key")
        return parties[:2]


@dataclass
class Message:
    body: bytearray
    sizes: tuple
    parts: list  # they fill up after the body is whole

    def is_whole(self):
        return tuple(map(len, self.parts)) == self.sizes


def chunks(data):
    return (data[start : start + CHUNK] for start in range(0, len(data), CHUNK))


class Channel:
    """This node's end of its two streams with one other node."""

    def __init__(self, transmit):
        self.transmit = transmit
        self.unacknowledged = deque()
        self.sent = self.received = self.round = 0
        self.arriving = Message(bytearray(), (), [])
        self.transfers = {}

    def emit(self, packet):
        self.transmit(replace(packet, ack=self.received))

    def send_numbered(self, kind, payload, number=0):
        self.unacknowledged.append(Packet(kind, payload, sequence=self.sent, number=number))
        self.sent += 1
        self.emit(self.unacknowledged[-1])

    def send_body(self, body, parts=()):
        """Returns the number of the transfer that is to bring the parts."""
        if parts:
            self.send_numbered(SIZES, struct.pack(f"<{len(parts)}Q", *map(len, parts)))
        transfer = self.sent
        for chunk in chunks(body):
            self.send_numbered(BODY, chunk, len(body))
        return transfer

    def send(self, body, parts=()):
        transfer = self.send_body(body, parts)
        for part in parts:
            for chunk in chunks(part):
                self.send_numbered(TENSOR, chunk, transfer)

    def probe(self):
        self.emit(Packet(PROBE, sequence=self.sent, number=self.round))

    def resend(self):
        self.round += 1
        for packet in self.unacknowledged:
            self.emit(packet)

    def receive(self, packet):
        """Returns a message if the packet completes its body."""
        while self.unacknowledged and self.unacknowledged[0].sequence < packet.ack:
            self.unacknowledged.popleft()
        if packet.kind == PROBE:
            self.emit(Packet(ANSWER, sequence=packet.sequence, number=packet.number))
        elif packet.kind == ANSWER and packet.number == self.round and packet.ack < packet.sequence:
            self.resend()
        elif packet.kind in (BODY, SIZES, TENSOR) and packet.sequence == self.received:
            self.received += 1
            if packet.kind == TENSOR:
                self.emit(Packet(ACK))
            return self.assemble(packet)
        return None

    def assemble(self, packet):
        message = self.arriving
        if packet.kind == SIZES:
            message.sizes = struct.unpack(f"<{len(packet.payload) // 8}Q", packet.payload)
            message.parts = [bytearray() for _ in message.sizes]
            self.transfers[packet.sequence + 1] = message
        elif packet.kind == TENSOR:
            message = self.transfers[packet.number]
            pairs = zip(message.parts, message.sizes, strict=True)
            next(part for part, size in pairs if len(part) < size).extend(packet.payload)
            if message.is_whole():
                del self.transfers[packet.number]
        else:
            message.body += packet.payload
            if len(message.body) == packet.number:
                self.arriving = Message(bytearray(), (), [])
                return message
        return None
