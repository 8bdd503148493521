"""A value lives as long as someone holds it, and no longer."""

from harness import ServerTest
from link import FIRST_NODE, Status

from client import floats


class References(ServerTest):
    def test_a_value_is_kept_until_it_is_released(self):
        client = self.member()
        kept = client.remote("gw.relu", floats(-1, 2))
        self.assertEqual(client.call("gw.fetch", kept), floats(0, 2))
        self.assertEqual(client.call("gw.add", kept, kept), floats(0, 4))
        self.await_counter(client, "owned_values", 1)
        client.release(kept)
        self.await_counter(client, "owned_values", 0)
        with self.assert_fails(Status.REFERENCE_LOST, "was lost"):
            client.call("gw.fetch", kept)

    def test_the_error_of_a_kept_call_comes_with_each_fetch(self):
        client = self.member()
        kept = client.remote("missing")
        for _ in range(2):
            with self.assert_fails(Status.NOT_FOUND, "'missing' was to create it"):
                client.call("gw.fetch", kept)

    def test_each_copy_that_the_owner_sends_is_a_claim(self):
        client = self.member("python")
        kept = client.remote("gw.relu", floats(1))
        copy = client.call("gw.barrier", [client.id], kept)["python"]
        client.release(kept)
        self.assertEqual(client.call("gw.fetch", copy), floats(1))
        client.release(copy)
        self.await_counter(client, "owned_values", 0)

    def test_the_server_lets_go_of_a_clients_value(self):
        client = self.member()
        shared = client.share(floats(1))
        call = client.start("gw.relu", shared)
        client.release(shared)
        self.assertEqual(client.finish(call), floats(1))
        client.wait_until(lambda: not client.owned)

    def test_the_owner_confirms_a_handoff_by_the_client(self):
        client = self.member()
        second = self.second_server(client)
        kept = client.remote("gw.relu", floats(1))
        call = client.start("gw.add", kept, 1, to=second)
        client.release(kept)
        self.assertEqual(client.finish(call), floats(2))
        confirmed = [each.args for each in client.requests if each.function == "gw.ref.confirm"]
        self.assertEqual(confirmed, [[kept.maker, kept.number, second]])
        self.await_counter(client, "owned_values", 0)

    def test_the_client_claims_what_a_third_node_hands_it(self):
        client = self.member("python")
        second = self.second_server(client)
        kept = client.remote("gw.relu", floats(1), to=second)
        copy = client.call("gw.barrier", [client.id], kept)["python"]
        client.release(kept)
        self.await_counter(client, "references", 0)
        self.assertEqual(client.call("gw.fetch", copy, to=second), floats(1))
        client.release(copy)
        self.await_counter(client, "owned_values", 0, second)

    def test_leaving_releases_a_nodes_claims(self):
        holder, watcher = self.member(), self.member()
        holder.remote("gw.relu", floats(1))
        self.await_counter(watcher, "owned_values", 1)
        holder.tell(FIRST_NODE, "gw.store.leave")
        self.await_counter(watcher, "owned_values", 0)


class Silence(ServerTest):
    settings = {"SILENCE_MS": 4000}

    def test_a_silent_holder_is_declared_dead_and_its_values_are_freed(self):
        watcher, holder = self.member(), self.member("holder")
        holder.remote("gw.relu", floats(1))
        self.await_counter(watcher, "owned_values", 1)
        watcher.wait_until(lambda: holder.id not in watcher.members)
        self.await_counter(watcher, "owned_values", 0)
        self.assertIn("nothing was heard", watcher.requests[-1].args[0])
        with self.assert_refused(Status.CLOSED, "declared dead"):
            holder.dial(self.server.address)
        self.assertGreater(self.member("holder").id, holder.id)
