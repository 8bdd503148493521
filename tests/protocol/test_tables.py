"""Tables, as docs/protocol.md has them."""

import struct

from harness import ServerTest, W, terms
from link import FIRST_NODE, Status

from client import F32, Sparse, Tensor

I64, U8 = 2, 4
MASK = (1 << 64) - 1
INVALID = Status.INVALID


def scramble(bits):
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


def hash_of(key):
    if isinstance(key, int):
        return scramble(key & MASK)
    bits = 0xCBF29CE484222325
    for byte in key.encode():
        bits = (bits ^ byte) * 0x100000001B3 & MASK
    return scramble(bits)


def first_row(key, seed, width):
    state = scramble(hash_of(key) ^ scramble(seed))
    draws = (scramble(state + (i + 1) * 0x9E3779B97F4A7C15 & MASK) for i in range(width))
    return [2 * (draw >> 11) / 2**53 - 1 for draw in draws]


def packed(keys):
    if isinstance(keys[0], int):
        return Tensor(I64, [len(keys)], struct.pack(f"<{len(keys)}q", *keys))
    text = "".join(f"{key}\0" for key in keys).encode()
    return Tensor(U8, [len(text)], text)


def matrix(*rows):
    elements = b"".join(struct.pack(f"<{len(row)}f", *row) for row in rows)
    return Tensor(F32, [len(rows), len(rows[0])], elements)


def opening(part=0, **more):
    table = terms([-1, 2], block=0, shards=64) | more
    return "gw.parameter.open", table, part, None, {"learning_rate": 1}, []


def looking_up(keys):
    return "gw.parameter.pull", FIRST_NODE, W, 0, keys, 1


def pushing(keys, rows):
    return "gw.parameter.push", FIRST_NODE, W, 0, 0, Sparse(-1, keys, rows)


class Tables(ServerTest):
    def test_first_values_follow_from_the_seed_and_the_key(self):
        client = self.client()
        for keys in [0, -1, 1 << 62], ["", "größe"]:
            client.call(*opening(seed=7, spread=1.0, string_keys=int(isinstance(keys[0], str))))
            expected = matrix(*(first_row(key, 7, 2) for key in keys))
            self.assertEqual(client.call(*looking_up(packed(keys))), expected)
            client.call("gw.parameter.drop", W)

    def test_a_part_takes_only_the_keys_of_its_own_shards(self):
        client = self.client()
        client.call(*opening(servers=[FIRST_NODE, 99]))
        for key in range(20):
            if ((hash_of(key) >> 32) * 64 >> 32) % 2 == 0:
                client.call(*looking_up(packed([key])))
                continue
            with self.assert_fails(INVALID, "another server's shard"):
                client.call(*looking_up(packed([key])))

    def test_bad_terms_create_nothing(self):
        client = self.client()
        for words, mistake in [
            ("no such term", {"colour": 1}),
            ("an id of over 32 bits", {"id": 1}),
            ("a shard for each", {"shards": 0}),
            ("a shard for each", {"servers": []}),
            ("shards must be", {"shards": 1 << 40}),
            ("width must be", {"shape": [-1, 0]}),
            ("cannot be", {"shape": [-1]}),
            ("wire must be", {"wire": I64}),
            ("its parts are 0 to 0", {"part": 1}),
        ]:
            with self.subTest(words), self.assert_fails(INVALID, words):
                client.call(*opening(**mistake))
        self.await_counter(client, "parameters", 0)

    def test_bad_keys_and_gradients_change_nothing(self):
        client = self.client()
        client.call(*opening(string_keys=1))
        client.call(*pushing(packed(["a"]), matrix([1, 2])))
        for words, keys, rows in [
            ("NUL", Tensor(U8, [1], b"a"), matrix([1, 2])),
            ("keys are strings", packed([1]), matrix([1, 2])),
            ("row", packed(["a", "b"]), matrix([1, 2])),
            ("gradient is", packed(["a"]), matrix([1, 2, 3])),
            ("NaN", packed(["a", "b"]), matrix([1, 2], [0, float("nan")])),
        ]:
            with self.subTest(words), self.assert_fails(INVALID, words):
                client.call(*pushing(keys, rows))
        self.assertEqual(client.call("gw.parameter.measure", W)[:2], [1, 1])
        self.assertEqual(client.call(*looking_up(packed(["a"]))), matrix([-1, -2]))

    def test_a_bad_swap_leaves_the_record(self):
        client = self.client()
        revision = client.call("gw.store.swap", "key", 0, "value")
        with self.assert_fails(INVALID, "at least 3"):
            client.call("gw.store.swap", "key", revision)
        self.assertEqual(client.call("gw.store.get", "key"), [revision, "value"])
