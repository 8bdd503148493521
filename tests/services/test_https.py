import ssl
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from jobs import JobTest, noise


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Https(JobTest):
    def publish_folder(self):
        subprocess.run(
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem "
            "-days 1 -subj /CN=tests -addext subjectAltName=IP:127.0.0.1".split(),
            cwd=self.folder,
            check=True,
            capture_output=True,
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.folder / "certificate.pem", self.folder / "key.pem")
        server = self.enterContext(
            ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=self.folder))
        )
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        return f"https://127.0.0.1:{server.server_port}"

    def test_a_checkpoint_and_a_file_are_read_from_a_server_that_is_trusted(self):
        site = self.publish_folder()
        job = self.serve_two()
        self.put(job, "w", noise(1000, 1000))
        self.gradwire("checkpoint", "save", job, "saved")
        self.assertIn(
            "certificate", self.gradwire("checkpoint", "inspect", f"{site}/saved", status=1)
        )
        self.environment["SSL_CERT_FILE"] = str(self.folder / "certificate.pem")
        restored = self.serve_two("--restore", f"{site}/saved/", "--servers", 2)
        self.gradwire("import", restored, "again", f"{site}/put.npy")
        for name in "w", "again":
            self.assert_identical(self.get(restored, name), noise(1000, 1000))
