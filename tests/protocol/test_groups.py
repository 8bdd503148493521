"""The client as rank 0 of a pair, whose rank 1 is the server that `gradwire bench` sums with."""

import struct
import zlib

from harness import ServerTest
from link import FIRST_NODE, Status

ALL_REDUCE, BROADCAST, OWN_NUMBER, GROUP_TAG = 1, 3, 7, 1
FIELDS = "kind refusal reducer root count brings dtype device rank".split()


def answer(*numbers, size=None, **changes):
    size = len(numbers) if size is None else size
    usual = dict.fromkeys(FIELDS, 0) | {"kind": ALL_REDUCE, "count": 1, "brings": 1, "rank": 1}
    heading = [*(usual | changes).values(), size, *[0] * 7]
    return struct.pack(f"<18q{len(numbers)}f", *heading, size, *numbers)


class Groups(ServerTest):
    def form(self, size=2):
        """Returns a new client, and the server's number for their group."""
        client = self.member()
        client.functions["gw.group.letter"] = client.functions["gw.group.broken"] = lambda *_: None
        client.run = client.start("bench.reduce", size)
        ids = [client.id, FIRST_NODE]
        own = [OWN_NUMBER, zlib.crc32(struct.pack("<2I", *ids))]
        said = client.call("gw.barrier", ids, own, GROUP_TAG)
        self.assertEqual(said["server0"][1], own[1])
        return client, said["server0"][0]

    def heard(self, client, function, count):
        def find():
            return [r.args for r in client.requests if r.function == function][count - 1 :]

        return client.wait_until(find)[0]

    def test_a_small_sum_takes_one_letter_each_way(self):
        client, number = self.form()
        self.assertEqual(self.heard(client, "gw.group.letter", 1), [OWN_NUMBER, 1, 1, answer(2, 0)])
        client.tell(FIRST_NODE, "gw.group.letter", number, 0, 1, answer(1, 5))
        self.assertEqual(self.heard(client, "gw.group.letter", 2), [OWN_NUMBER, 1, 2, answer(2, 5)])
        self.assertEqual(client.call("gw.group.reached", number, ticket=0), 2)
        client.tell(FIRST_NODE, "gw.group.letter", number, 0, 2, answer(1, 5, kind=BROADCAST))
        with self.assert_fails(Status.INVALID, r"called broadcast\(f32\[2\], root 0\)"):
            client.finish(client.run)

    def test_a_malformed_answer_breaks_the_group(self):
        good = answer(1, 5)
        wrong = [[], [None], [good, good], [b""], [good[:140]], [good[:-1]], [good + b"\0"]]
        wrong += [[answer(1, 5, size=size)] for size in (-1, 1 << 62)]
        wrong += [[answer(1, 5, **{field: 99})] for field in FIELDS if field != "brings"]
        for content in wrong:
            with self.subTest(content):
                client, number = self.form()
                client.tell(FIRST_NODE, "gw.group.letter", number, 0, 1, *content)
                self.assertEqual(self.heard(client, "gw.group.broken", 1)[:2], [OWN_NUMBER, 1])
                client.call("gw.store.leave", ticket=0)

    def test_an_ask_is_not_answered_in_place_of_one_that_was_lost(self):
        client, number = self.form(1 << 18)
        client.tell(FIRST_NODE, "gw.group.letter", number, 0, 1, answer(size=1 << 18, brings=0))
        client.start("gw.group.letter", number, 0, 1, 1 << 19, 1)
        text = self.heard(client, "gw.group.broken", 1)[-1]
        self.assertIn("no memory for a request from rank 0", text)

    def test_only_a_member_can_write_as_its_rank(self):
        member, number = self.form()
        self.addCleanup(member.call, "gw.store.leave", ticket=0)  # or the sum would wait for it
        with self.assert_fails(Status.INVALID, "the sender is not rank 0 of that group"):
            self.client().call("gw.group.letter", number, 0, 1, answer(1, 5))

    def test_an_ask_that_comes_after_the_group_has_ended_fails(self):
        client = self.member()
        client.functions["gw.group.ended"] = lambda *_: None
        with self.assert_fails(Status.PEER_LOST, "it has ended its group"):
            client.call("gw.group.letter", 99, 0, 3, 80000)
        self.assertEqual(self.heard(client, "gw.group.ended", 1), [99, 3])
