"""Values, calls, admission and membership."""

import re
import struct
from dataclasses import replace
from pathlib import Path

from harness import ServerTest, W, open_parameter, pulling, pushing, terms
from link import BODY, FIRST_NODE, Status, read_packets

from client import (
    DID_NOT_RUN,
    EXT_PARAMETER,
    F32,
    I64,
    RAN_AND_FAILED,
    SERVER,
    WORKER,
    Failed,
    Member,
    Sparse,
    Tensor,
    extension,
    floats,
)

MIB = 1 << 20


class Calls(ServerTest):
    def test_the_manuals_example_is_what_travels(self):
        manual = (Path(__file__).parents[2] / "docs/protocol.md").read_text()
        lines = re.findall(r"^(?:[0-9a-f]{2} ){6,}", manual, re.MULTILINE)
        client = self.client()
        client.connections[FIRST_NODE].send(bytes.fromhex("".join(lines[:3])))
        while (reply := client.connections[FIRST_NODE].receive()).kind != BODY:
            continue
        self.assertEqual([replace(reply, age=0)], [*read_packets(map(bytes.fromhex, lines[3:]))])

    def test_every_kind_of_value_comes_back_as_it_went(self):
        client = self.member("python")
        rows = Sparse(9, Tensor(I64, [2], struct.pack("<2q", 7, 0)), floats(1, 2))
        value = [None, True, -(1 << 63), (1 << 63) - 1, 0.1, "żółw", b"\0\xff", {1: [], "a": {}}]
        value += [Tensor(F32, [], bytes(4)), Tensor(I64, [0, 3], b""), rows]
        self.assertEqual(client.call("gw.barrier", [client.id], value), {"python": value})

    def test_an_error_says_whether_the_function_ran(self):
        client = self.member()
        with self.assert_fails(Status.NOT_FOUND, "no function", DID_NOT_RUN):
            client.call("missing")
        with self.assert_fails(Status.TIMEOUT, "before it could start", DID_NOT_RUN):
            client.call("gw.relu", floats(1), timeout=0)
        with self.assert_fails(Status.INVALID, r"f32\[2\].*f32\[3\]", RAN_AND_FAILED):
            client.call("gw.add", floats(1, 2), floats(1, 2, 3))

    def test_a_parameter_is_pushed_and_pulled(self):
        client = self.member()
        open_parameter(client, 1, 2, rate=0.5)
        self.assertTrue(client.call("gw.store.swap", "parameter/w", 0, [terms([2]), 0]))
        client.call(*pushing(4, -4))
        self.assertEqual(client.call(*pulling()), floats(-1, 4))
        handle = extension(EXT_PARAMETER, FIRST_NODE, *W)
        self.assertEqual(client.call("gw.relu", handle), floats(0, 4))

    def test_one_way_calls_run_and_get_no_reply(self):
        client = self.member()
        open_parameter(client, 0)
        for _ in range(300):  # more than the first window holds
            client.send(*pushing(1))
        client.call(*pushing(1))
        self.assertEqual(client.call(*pulling()), floats(-301))
        self.assertEqual(client.replies, {})

    def test_a_client_is_called_back_within_its_own_deadline(self):
        client = self.member()
        self.assertEqual(client.call("gw.relu", client.share(floats(-1, 2))), floats(0, 2))
        client.call("gw.relu", client.share(floats(1)), timeout=50_000)
        fetches = [each for each in client.requests if each.function == "gw.fetch"]
        self.assertLessEqual(fetches[1].timeout, 50_000)

    def test_a_clients_error_travels_back_through_the_server(self):
        def refuse(peer, reference):
            raise Failed(Status.IO, RAN_AND_FAILED, "the disk is on fire")

        client = self.member("python")
        client.functions["gw.fetch"] = refuse
        with self.assert_fails(Status.IO, "on python: the disk is on fire", RAN_AND_FAILED):
            client.call("gw.relu", client.share(floats(1)))

    def test_cancelling_a_call_cancels_the_one_that_it_waits_for(self):
        client = self.member()
        unanswered = []
        client.serve = lambda peer, request: unanswered.append(request)
        call = client.start("gw.relu", client.share(floats(1)))
        fetch = client.wait_until(lambda: unanswered).pop()
        client.tell(FIRST_NODE, "gw.cancel", call)
        with self.assert_fails(Status.CANCELLED, "cancelled"):
            client.finish(call)
        cancels = client.wait_until(lambda: [r for r in unanswered if r.function == "gw.cancel"])
        self.assertEqual(cancels[0].args, [fetch.call])

    def test_a_gradient_comes_back_along_an_edge(self):
        client = self.member()
        context = [client.id, 1]
        x = floats(-1, 2)
        x.edge = 5
        y = client.call("gw.relu", x, context=context)
        reply = client.call("gw.backward", context, [client.id, 2], [5], [y.edge, floats(3, 4), 0])
        self.assertEqual(reply[:2], [[y.edge], [5, floats(0, 4), 0]])
        self.await_counter(client, "contexts", 1)
        client.tell(FIRST_NODE, "gw.context.close", *context)
        self.await_counter(client, "contexts", 0)


class Admission(ServerTest):
    settings = {"BUDGET_MIB": 1}

    def test_replies_move_the_window_on(self):
        client = self.member()
        for _ in range(300):
            client.call("gw.relu", floats(1))
        self.assertGreater(client.spent[FIRST_NODE], 512 << 10)
        self.assertEqual(client.limits[FIRST_NODE], client.spent[FIRST_NODE] + (512 << 10))

    def test_an_ask_waits_until_a_ticket_is_used_or_given_back(self):
        client = self.member()
        fitting, oversize, third, fourth = (
            client.start("gw.admit", MIB, False, ticket=0) for _ in range(4)
        )
        self.await_counter(client, "waiting_callers", 2)
        self.assertEqual(set(client.replies), {fitting, oversize})
        client.call("gw.relu", floats(1), ticket=fitting)
        client.finish(third)
        self.await_counter(client, "waiting_callers", 1)
        client.tell(FIRST_NODE, "gw.cancel", oversize)
        client.finish(fourth)
        with self.assert_fails(Status.TIMEOUT, "in time|before it could start"):
            client.call("gw.admit", MIB, False, ticket=0, timeout=50)
        self.assertIsNone(client.call("gw.admit", MIB, True, ticket=0))  # from the reserve


class Membership(ServerTest):
    def test_members_hear_who_joins_and_leaves(self):
        first = self.member("python")
        members = {
            FIRST_NODE: Member("server0", SERVER, 0, self.server.address),
            first.id: Member("python", WORKER, 0, ""),
        }
        self.assertEqual(first.members, members)
        second = self.member()
        first.call("gw.ping")
        self.assertEqual(first.members, members | {second.id: Member("worker1", WORKER, 1, "")})
        second.tell(FIRST_NODE, "gw.store.leave")
        first.wait_until(lambda: first.members == members)
        with self.assert_refused(Status.CLOSED, "must join anew"):
            second.dial(self.server.address)

    def test_a_name_or_rank_that_is_taken_is_refused(self):
        self.member("python")
        with self.assert_fails(Status.EXISTS, "named 'python'"):
            self.client().join("python")
        with self.assert_fails(Status.EXISTS, "worker of rank 0"):
            self.client().join(rank=0)

    def test_an_exchange_waits_for_all_its_members(self):
        first, second = self.member("a"), self.member("b")
        waiting = first.start("gw.barrier", [first.id, second.id], 1)
        self.assertEqual(second.call("gw.barrier", [first.id, second.id], 2), {"a": 1, "b": 2})
        self.assertEqual(first.finish(waiting), {"a": 1, "b": 2})

    def test_a_shutdown_asks_the_client_whether_it_has_settled(self):
        client = self.member()
        client.call("gw.store.shutdown", ticket=0)
        self.assertGreaterEqual([each.function for each in client.requests].count("gw.settle"), 2)
