"""SeaweedFS as an S3 server that checks signatures, behind a relay that can fail. WEED names it."""

import json
import os
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from jobs import wait_until

KEY_ID, SECRET, BUCKET = "tests", "se:cr/et+", "bucket"


def free_ports(count):
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


def request(port, method, path):
    """Signed by curl, and so not by gradwire. None if it fails."""
    done = subprocess.run(
        ["curl", "-sf", "--noproxy", "*", "--max-time", "20", "-X", method]
        + ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{SECRET}"]
        + ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", f"http://127.0.0.1:{port}/{path}"],
        capture_output=True,
        text=True,
    )
    return None if done.returncode else done.stdout


@contextmanager
def running_s3():
    """Gives its port."""
    names = [
        f"-{role}.port{kind}"
        for role in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = free_ports(len(names))
    with tempfile.TemporaryDirectory() as folder:
        credentials = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            os.environ["WEED"],
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-s3",
            "-s3.config=s3.json",
        ]
        command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"]
        command += ["-volume.max=40", "-master.volumeSizeLimitMB=256"]
        command += [f"-filer.localSocket={folder}/filer", f"-s3.localSocket={folder}/s3"]
        command += [f"{name}={port}" for name, port in zip(names, ports, strict=True)]
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as server:
            try:
                wait_until(lambda: request(ports[0], "PUT", BUCKET) is not None)
                yield ports[0]
            finally:
                server.kill()


class Relay:
    """Passes connections on. Once `budget` bytes have passed it cuts them, `cuts` times."""

    def __init__(self, port):
        self.target, self.budget, self.cuts = port, 0, 0
        self.lock = threading.Lock()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self.relay, args=self.listener.accept()[:1], daemon=True
                ).start()

    def relay(self, client):
        with client, socket.create_connection(("127.0.0.1", self.target)) as server:
            back = threading.Thread(target=self.pump, args=(server, client), daemon=True)
            back.start()
            self.pump(client, server)
            back.join()

    def lets_pass(self, size):
        with self.lock:
            self.budget -= size
            is_cut = self.budget < 0 and self.cuts > 0
            self.cuts -= is_cut
            return not is_cut

    def pump(self, source, sink):
        with suppress(OSError):
            while (chunk := source.recv(1 << 16)) and self.lets_pass(len(chunk)):
                sink.sendall(chunk)
        for end in source, sink:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
