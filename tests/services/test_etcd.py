"""A real etcd that asks for TLS, a client's certificate, and a user."""

import socket
import subprocess

from jobs import JobTest, noise, wait_until


def free_port():
    with socket.socket() as trial:
        trial.bind(("127.0.0.1", 0))
        return trial.getsockname()[1]


class SecuredEtcd(JobTest):
    def tool(self, command, **settings):
        return subprocess.run(
            command.split(), cwd=self.folder, env=self.environment | settings, capture_output=True
        )

    def start_etcd(self, *options):
        # etcd's HTTP gateway refuses a certificate that has a common name.
        made = self.tool(
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem "
            "-days 1 -subj /O=tests -addext subjectAltName=IP:127.0.0.1"
        )
        self.assertEqual(made.returncode, 0, made.stderr)
        self.address = f"127.0.0.1:{free_port()}"
        client, peer = f"https://{self.address}", f"http://127.0.0.1:{free_port()}"
        command = (
            f"etcd --listen-client-urls {client} --advertise-client-urls {client} "
            f"--listen-peer-urls {peer} --initial-advertise-peer-urls {peer} "
            f"--initial-cluster default={peer} --cert-file certificate.pem --key-file key.pem "
            "--client-cert-auth --trusted-ca-file certificate.pem --bcrypt-cost 4"
        )
        etcd = subprocess.Popen(
            [*command.split(), *options], cwd=self.folder, stderr=subprocess.DEVNULL
        )
        self.addCleanup(self.enterContext(etcd).kill)
        self.tls = {
            "ETCDCTL_CACERT": "certificate.pem",
            "ETCDCTL_CERT": "certificate.pem",
            "ETCDCTL_KEY": "key.pem",
        }
        wait_until(lambda: self.etcdctl("endpoint health"))

    def etcdctl(self, words):
        command = f"etcdctl --endpoints https://{self.address} {words}"
        return self.tool(command, **self.tls).returncode == 0

    def start_server(self, store):
        server = self.enterContext(self.start("serve", "--store", store, "--replicas", 2))
        self.addCleanup(server.kill)
        self.assertIn("is serving on", server.stdout.readline())
        return server

    def test_a_user_with_rights_to_the_jobs_keys_alone_fails_over(self):
        self.start_etcd()
        for words in (
            "user add root:root",
            "user add trainer:first",
            "role add jobs",
            "role grant-permission jobs --prefix readwrite /gradwire/mine/",
            "user grant-role trainer jobs",
            "auth enable",
        ):
            self.assertTrue(self.etcdctl(words), words)
        # The first endpoint is dead.
        store = f"etcd+https://127.0.0.1:{free_port()},{self.address}/mine"

        def refusal(store=store, **settings):
            return self.gradwire("serve", "--store", store, status=1, **settings)

        self.environment["GRADWIRE_START_MS"] = "500"
        self.assertIn("see ETCDCTL_CACERT", refusal())
        self.assertIn("certificate", refusal(ETCDCTL_CACERT="certificate.pem"))
        self.environment |= self.tls
        self.assertIn("see ETCDCTL_USER", refusal())
        self.assertIn("authentication failed", refusal(ETCDCTL_USER="trainer:wrong"))
        self.environment["ETCDCTL_USER"] = "trainer:first"
        self.assertIn("permission denied", refusal(store.replace("mine", "theirs")))
        del self.environment["GRADWIRE_START_MS"]

        head = self.start_server(store)
        self.start_server(store)
        self.put(store, "w", noise(1000, 1000))
        # That ends the tokens that have been given.
        self.tls["ETCDCTL_USER"] = "root:root"
        self.assertTrue(self.etcdctl("auth disable"))
        del self.tls["ETCDCTL_USER"], self.environment["ETCDCTL_USER"]
        self.assertTrue(self.etcdctl("auth enable"))
        self.environment |= {"ETCDCTL_USER": "trainer", "ETCDCTL_PASSWORD": "first"}
        head.kill()
        self.assert_identical(self.get(store, "w"), noise(1000, 1000))
