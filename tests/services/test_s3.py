import math

from jobs import JobTest, noise
from safetensors.numpy import load_file
from seaweed import BUCKET, KEY_ID, SECRET, Relay, request, running_s3

MIB = 1 << 20


class S3(JobTest):
    @classmethod
    def setUpClass(cls):
        cls.port = cls.enterClassContext(running_s3())

    def setUp(self):
        super().setUp()
        self.relay = Relay(self.port)
        self.addCleanup(self.relay.close)
        self.environment |= {
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.relay.port}",
        }
        self.uri = f"s3://{BUCKET}/{self._testMethodName}"

    def listing(self, query=None):
        return request(
            self.port, "GET", f"{BUCKET}/?{query or f'list-type=2&prefix={self._testMethodName}'}"
        )

    def test_a_checkpoint_is_saved_pruned_and_restored_under_an_awkward_name(self):
        uri = f"{self.uri}/a b+c&d=é%41?#"
        job = self.serve_two()
        for size in 1, 2, 3:
            self.put(job, f"w{size}", noise(size, 400, 1000))
            self.gradwire("checkpoint", "save", job, uri, "--keep", 2)
        self.assertNotIn("checkpoint-000001", self.listing())
        self.assertIn("checkpoint-000002/manifest.json", self.listing())
        self.assertIn("checkpoint-000003 is whole", self.gradwire("checkpoint", "inspect", uri))
        self.assert_identical(self.get(self.serve("--restore", uri), "w3"), noise(3, 400, 1000))
        self.gradwire("checkpoint", "export", f"{uri}/checkpoint-000002", "all.safetensors")
        self.assertEqual(sorted(load_file(self.folder / "all.safetensors")), ["w1", "w2"])

    def test_a_large_file_goes_in_parts_and_survives_broken_connections(self):
        job = self.serve()
        weights = noise(5 * MIB + 1)
        self.put(job, "w", weights)
        self.relay.budget, self.relay.cuts = 10 * MIB, 2
        self.gradwire("export", job, "w", f"{self.uri}/w.npy")
        self.assertEqual(self.relay.cuts, 0)
        self.assertRegex(self.listing(), r"<ETag>[^<]*-3(&#34;|&quot;|\")</ETag>")
        self.relay.budget, self.relay.cuts = 10 * MIB, 2
        self.gradwire("import", job, "back", f"{self.uri}/w.npy")
        self.assertEqual(self.relay.cuts, 0)
        self.assertGreater(self.relay.budget, -15 * MIB)  # it went on from where it was
        self.assert_identical(self.get(job, "back"), weights)

    def test_an_upload_that_fails_is_aborted(self):
        job = self.serve()
        self.put(job, "w", noise(5 * MIB))
        self.relay.budget, self.relay.cuts = 10 * MIB, 1
        self.gradwire("export", job, "w", f"{self.uri}/w.npy", status=1, AWS_MAX_ATTEMPTS="1")
        self.assertNotIn("w.npy", self.listing())
        self.assertNotIn(self._testMethodName, self.listing("uploads="))

    def test_an_outage_at_any_point_leaves_the_last_checkpoint_and_the_job(self):
        self.environment["AWS_MAX_ATTEMPTS"] = "2"
        job = self.serve_two()
        self.put(job, "w", noise(MIB))
        self.gradwire("checkpoint", "save", job, self.uri)
        self.gradwire("checkpoint", "save", job, self.uri)
        self.put(job, "w", -noise(MIB))
        for budget in 0, 1000, 3000, MIB, 4 * MIB:
            self.relay.budget, self.relay.cuts = budget, math.inf
            self.assertIn(
                self.uri, self.gradwire("checkpoint", "save", job, self.uri, "--keep", 1, status=1)
            )
            self.relay.cuts = 0
            self.assert_identical(self.get(self.serve("--restore", self.uri), "w"), noise(MIB))
        self.gradwire("checkpoint", "save", job, self.uri, "--keep", 1)
        self.assert_identical(self.get(self.serve("--restore", self.uri), "w"), -noise(MIB))
        self.assertEqual(self.listing().count("manifest.json"), 1)
        self.assertEqual(self.listing().count(".safetensors"), 2)

    def test_a_long_list_is_read_to_its_end(self):
        self.assertIsNotNone(
            request(self.port, "PUT", f"{BUCKET}/{self._testMethodName}/a[0-1100]")
        )
        job = self.serve()
        for number in 1, 2:
            self.assertIn(
                f"checkpoint-00000{number}", self.gradwire("checkpoint", "save", job, self.uri)
            )

    def test_mistakes_in_the_settings_are_named(self):
        for words, uri, settings in [
            ("403 SignatureDoesNotMatch", self.uri, {"AWS_SECRET_ACCESS_KEY": "wrong"}),
            ("403 InvalidAccessKeyId", self.uri, {"AWS_ACCESS_KEY_ID": "stranger"}),
            ("AWS_ACCESS_KEY_ID is not set", self.uri, {"AWS_ACCESS_KEY_ID": ""}),
            ("no AWS_SECRET_ACCESS_KEY", self.uri, {"AWS_SECRET_ACCESS_KEY": ""}),
            ("AWS_PROFILE is 'absent'", self.uri, {"AWS_PROFILE": "absent"}),
            ("NoSuchBucket", "s3://absent/x", {}),
            ("not the name of a bucket", "s3://a@b/x", {}),
            ("manifest.json: it is missing", self.uri, {}),
        ]:
            with self.subTest(words):
                self.assertIn(
                    words, self.gradwire("checkpoint", "inspect", uri, status=1, **settings)
                )

    def test_a_profile_gives_the_key_and_the_endpoint(self):
        endpoint = self.environment.pop("AWS_ENDPOINT_URL")
        del self.environment["AWS_ACCESS_KEY_ID"], self.environment["AWS_SECRET_ACCESS_KEY"]
        (self.folder / ".aws").mkdir()
        (self.folder / ".aws/config").write_text(f"[profile lab]\r\nendpoint_url = {endpoint}\r\n")
        (self.folder / ".aws/credentials").write_text(
            f"[lab]\naws_access_key_id={KEY_ID}\n  aws_secret_access_key = {SECRET} \n"
            "[default]\naws_access_key_id=other\n"
        )
        self.environment["AWS_PROFILE"] = "lab"
        self.assertIn(
            "checkpoint-000001", self.gradwire("checkpoint", "save", self.serve(), self.uri)
        )
