"""A node that only dials out, written from docs/protocol.md and sharing no code with gradwire.

It has one thread, and so hears and serves other nodes only while it waits.
"""

import itertools
import struct
import time
from collections import Counter, defaultdict, namedtuple
from dataclasses import astuple, dataclass, field, replace

import msgpack
from link import FIRST_NODE, PATIENCE, Channel, Connection, Status, curve_options

REQUEST, RESULT, ERROR = range(3)
DID_NOT_RUN, RAN_AND_FAILED, OUTCOME_UNKNOWN = range(3)
EXT_TENSOR, EXT_REFERENCE, EXT_PARAMETER, EXT_SPARSE = range(1, 5)
WORKER, SERVER, TOOL = range(3)
F32, I64 = 0, 2
FIRST_WINDOW = 512 << 10
LARGEST_INLINE = 8 << 10
TICK = 0.1

Member = namedtuple("Member", "name role rank address")
Request = namedtuple("Request", "call trace function timeout context keep charge ticket args")


class Failed(Exception):
    """A call's error."""

    def __init__(self, status, outcome, text):
        super().__init__(text)
        self.status, self.outcome = status, outcome


@dataclass
class Tensor:
    dtype: int
    shape: list
    elements: bytes = field(repr=False)
    edge: int = 0


@dataclass
class Sparse:
    height: int
    indices: Tensor
    values: Tensor


@dataclass(frozen=True)
class Reference:
    owner: int
    maker: int
    number: int


def floats(*numbers):
    return Tensor(F32, [len(numbers)], struct.pack(f"<{len(numbers)}f", *numbers))


def extension(code, *fields):
    return msgpack.ExtType(code, msgpack.packb(fields))


class Client:
    def __init__(self, address, key, encrypt=False):
        self.key = key
        self.options = curve_options(key) if encrypt else {}
        self.job = self.id = 0
        self.connections, self.channels = {}, {}
        self.members = {}
        self.numbers = itertools.count(1)
        self.replies = {}
        self.incomplete = []
        self.next_tick = 0
        self.spent, self.freed = Counter(), Counter()
        self.limits = defaultdict(lambda: FIRST_WINDOW)
        self.owned = {}
        self.claims = defaultdict(Counter)  # on what it owns, by holder
        self.pins = Counter()
        self.requests = []  # all that have come
        self.functions = {
            "gw.ping": lambda peer, *_: None,
            "gw.admit": lambda peer, *_: None,
            "gw.cancel": lambda peer, *_: None,
            "gw.settle": lambda peer, *_: sum(bool(r.charge or r.ticket) for r in self.requests),
            "gw.news.joined": self.hear_joined,
            "gw.news.gone": self.hear_gone,
            "gw.fetch": lambda peer, reference, *_: self.owned[reference],
            "gw.ref.claim": self.hear_claim,
            "gw.ref.confirm": self.hear_confirm,
            "gw.ref.drop": self.hear_drop,
        }
        self.dial(address)

    # Connections

    def dial(self, address, peer=FIRST_NODE):
        """Also replaces a connection that has broken."""
        if peer in self.connections:
            self.connections[peer].close()
        connection = self.connections[peer] = Connection(address, self.options)
        connection.greet()
        self.job, self.id = connection.prove(self.key, self.job, self.id, peer)
        self.channel(peer).resend()

    def close(self):
        for connection in self.connections.values():
            connection.close()

    def channel(self, peer=FIRST_NODE):
        if peer not in self.channels:
            self.channels[peer] = Channel(lambda packet: self.transmit(peer, packet))
        return self.channels[peer]

    def transmit(self, peer, packet):
        if peer in self.connections:
            self.connections[peer].send(packet)
        else:
            self.connections[FIRST_NODE].send(replace(packet, via=peer))

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            if time.monotonic() > deadline:
                raise TimeoutError("what was awaited did not happen")
            if time.monotonic() > self.next_tick:
                self.next_tick = time.monotonic() + TICK
                for peer, channel in self.channels.items():
                    if peer == FIRST_NODE or channel.unacknowledged:
                        channel.probe()
            for neighbour, connection in list(self.connections.items()):
                if neighbour in self.connections and connection.has_packet(milliseconds=2):
                    packet = connection.receive()
                    self.hear(packet.via or neighbour, packet)
        return result

    def hear(self, peer, packet):
        # A body is read at once, so that its references are counted in the channel's order.
        if message := self.channel(peer).receive(packet):
            self.incomplete.append((peer, message, self.unpack(message.body, peer, message.parts)))
        for index, (sender, message, fields) in enumerate(self.incomplete):
            if message.is_whole():
                del self.incomplete[index]
                self.act_on(sender, fields)
                break

    # Values

    def pack(self, value, to, parts):
        def encode(value):
            if isinstance(value, Reference):
                if value.owner == self.id:
                    self.claims[value][to] += 1
                elif value.owner != to:
                    self.pins[value.maker, value.number, to] += 1
                return extension(EXT_REFERENCE, *astuple(value))
            if isinstance(value, Sparse):
                return extension(
                    EXT_SPARSE, value.height, *map(encode, [value.indices, value.values])
                )
            elements = value.elements
            if len(elements) > LARGEST_INLINE:
                parts.append(elements)
                elements = len(parts)
            return extension(EXT_TENSOR, value.dtype, 0, value.shape, elements, value.edge)

        return msgpack.packb(value, default=encode)

    def unpack(self, data, peer, parts):
        def decode(code, payload):
            fields = self.unpack(payload, peer, parts)
            if code == EXT_TENSOR:
                dtype, _, shape, elements, edge = fields[:5]
                is_part = isinstance(elements, int)
                return Tensor(dtype, shape, parts[elements - 1] if is_part else elements, edge)
            if code == EXT_SPARSE:
                return Sparse(*fields[:3])
            if code != EXT_REFERENCE:
                return msgpack.ExtType(code, payload)
            reference = Reference(*fields[:3])
            if reference.owner not in (self.id, peer):
                self.tell(reference.owner, "gw.ref.claim", reference.maker, reference.number, peer)
            return reference

        return msgpack.unpackb(data, ext_hook=decode, strict_map_key=False)

    # Calling

    def send(self, function, *args, to=FIRST_NODE, call=0, keep=0, **options):
        """Sends a request. One with a `ticket`, even of 0, is not charged to the window."""
        parts = []
        packed = self.pack(args, to, parts)
        weight = 2048 + len(packed) + sum(map(len, parts))
        charge, ticket = 0, options.get("ticket")
        if ticket is None and self.spent[to] + weight <= self.limits[to]:
            charge, ticket = weight, 0
            self.spent[to] += weight
        elif ticket is None:
            ticket = self.start("gw.admit", weight, False, to=to, ticket=0)
            self.finish(ticket)
        timeout = options.get("timeout", PATIENCE * 1000 if call or keep else None)
        envelope = [
            REQUEST,
            call,
            0,
            function,
            timeout,
            options.get("context"),
            keep,
            charge,
            ticket,
        ]
        # The arguments are packed already, and take the place of the last byte, which is the nil.
        self.channel(to).send(msgpack.packb([*envelope, None])[:-1] + packed, parts)

    def tell(self, to, function, *args):
        self.send(function, *args, to=to, ticket=0)

    def start(self, function, *args, **options):
        call = next(self.numbers)
        self.send(function, *args, call=call, **options)
        return call

    def finish(self, call):
        self.wait_until(lambda: call in self.replies)
        kind, fields = self.replies.pop(call)
        if kind == ERROR:
            raise Failed(*fields[:3])
        return fields[0]

    def call(self, function, *args, **options):
        return self.finish(self.start(function, *args, **options))

    # Serving

    def act_on(self, peer, fields):
        if fields[0] == REQUEST:
            self.serve(peer, Request(*fields[1:10]))
        elif fields[0] in (RESULT, ERROR):
            self.limits[peer] = max(self.limits[peer], fields[3])
            self.replies[fields[1]] = fields[0], fields[4:]

    def serve(self, peer, request):
        self.requests.append(request)
        if request.function not in self.functions:
            kind, reply = ERROR, [Status.NOT_FOUND, DID_NOT_RUN, "there is no such function"]
        else:
            try:
                kind, reply = RESULT, [self.functions[request.function](peer, *request.args)]
            except Failed as error:
                kind, reply = ERROR, [error.status, RAN_AND_FAILED, str(error)]
        self.freed[peer] += request.charge
        if request.call:
            parts = []
            limit = self.freed[peer] + FIRST_WINDOW
            body = self.pack([kind, request.call, 0, limit, *reply], peer, parts)
            self.channel(peer).send(body, parts)

    # Membership

    def join(self, name="", role=WORKER, rank=-1):
        self.call("gw.store.join", name, role, rank, "", ticket=0)

    def hear_joined(self, peer, *members):
        self.members.update({member[0]: Member(*member[1:5]) for member in members})

    def hear_gone(self, peer, why, *nodes):
        for node in nodes:
            self.members.pop(node, None)
            self.channels.pop(node, None)
            if node in self.connections:
                self.connections.pop(node).close()
            self.pins = Counter({pin: count for pin, count in self.pins.items() if pin[2] != node})
            for reference in list(self.claims):
                self.drop(reference, node, self.claims[reference][node])

    # References

    def remote(self, function, *args, to=FIRST_NODE):
        """Returns a reference to the result, which stays there."""
        reference = Reference(to, self.id, next(self.numbers))
        self.send(function, *args, to=to, keep=reference.number)
        self.call("gw.ping", to=to, ticket=0)  # now it can be passed to a third node
        return reference

    def share(self, value):
        reference = Reference(self.id, self.id, next(self.numbers))
        self.owned[reference] = value
        self.claims[reference][self.id] = 1
        return reference

    def release(self, reference):
        name = reference.maker, reference.number
        self.wait_until(lambda: not any(pin[:2] == name for pin in +self.pins))
        if reference.owner == self.id:
            self.drop(reference, self.id)
        else:
            self.tell(reference.owner, "gw.ref.drop", *name, 0)

    def drop(self, reference, holder, count=1):
        self.claims[reference] -= Counter({holder: count})
        if not self.claims[reference]:
            del self.claims[reference]
            self.owned.pop(reference, None)

    def hear_claim(self, peer, maker, number, sender, *_):
        self.claims[Reference(self.id, maker, number)][peer] += 1
        self.tell(sender, "gw.ref.confirm", maker, number, peer)

    def hear_confirm(self, peer, maker, number, receiver, *_):
        self.pins[maker, number, receiver] -= 1

    def hear_drop(self, peer, maker, number, *_):
        self.drop(Reference(self.id, maker, number), peer)
