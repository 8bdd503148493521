"""What Prometheus's and TensorBoard's own readers make of our output."""

import json
import os
import re
import signal
import subprocess
import urllib.request

from jobs import PATIENCE, PLANTED, JobTest, wait_until
from prometheus_client.parser import text_string_to_metric_families
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ODD_LABEL = '<img src=x onerror=alert(1)>\n"loading"\x1b[2J %s'
ODD_PARAMETER = 'th"ird\\ <i>{x=1}'


def get(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=PATIENCE) as response:
        return response.read().decode()


class MetricsTest(JobTest):
    def test_promtool_accepts_a_training_jobs_metrics_and_names_stay_text(self):
        options = "--servers 3 --workers 2 --custom-servers --metrics 127.0.0.1:0".split()
        job = self.enterContext(self.start("run", *options, PLANTED, "rounds", 5, 10000))
        self.addCleanup(job.send_signal, signal.SIGTERM)
        address, url = re.search(r"at (\S+), .* at (\S+)", job.stdout.readline()).groups()
        wait_until(lambda: get(url).count("gradwire_step_seconds_count") == 2)
        text = get(url)
        check = subprocess.run(
            [os.environ["PROMTOOL"], "check", "metrics"], input=text, text=True, capture_output=True
        )
        self.assertEqual((check.returncode, check.stdout + check.stderr), (0, ""))

        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]

        def values(name, **labels):
            wanted = (s for s in samples if s.name == f"gradwire_{name}")
            return [s.value for s in wanted if labels.items() <= s.labels.items()]

        self.assertEqual(values("up"), [1] * 6)
        self.assertEqual(values("learning_rate", node="server2", parameter=ODD_PARAMETER), [1e-3])
        self.assertEqual(len(values("parameter_round", parameter=ODD_PARAMETER)), 2)
        stage = {"node": "server1", "function": "stage"}
        buckets = values("function_run_seconds_bucket", **stage)
        self.assertEqual(buckets, sorted(buckets))
        self.assertEqual(buckets[-1:], values("function_run_seconds_count", **stage))
        self.assertEqual(len({(s.name, *s.labels.values()) for s in samples}), len(samples))
        self.assertEqual(get(url.replace("metrics", "health")), "ok\n")
        status = json.loads(self.gradwire("status", address, "--json"))
        self.assertIn(ODD_PARAMETER, [each["name"] for each in status["parameters"]])


class TensorBoardTest(JobTest):
    def curves(self, node):
        events = EventAccumulator(str(self.folder / "runs" / node), {"scalars": 0}).Reload()
        self.assertEqual(events.file_version, 2)
        return {tag: events.Scalars(tag) for tag in events.Tags()["scalars"]}

    def test_a_programs_own_scalars_are_read_back(self):
        options = "--servers 3 --workers 2 --custom-servers --tensorboard runs".split()
        self.gradwire("run", *options, PLANTED, "none", 0, 5)
        self.assertEqual(sorted(os.listdir(self.folder / "runs")), ["worker0", "worker1"])
        points = self.curves("worker1")[ODD_LABEL]
        self.assertEqual([(p.step, p.value) for p in points], [(i << 33, i / 4) for i in range(5)])

    def test_the_engine_records_loss_rate_scale_and_timers(self):
        self.gradwire("demo", "data-parallel", "--epochs", 1, "--tensorboard", "runs")
        curves = self.curves("worker0")
        timers = ["forward", "backward", "backward_inner", "backward_allreduce", "step"]
        figures = ["loss", "gradient_norm", "loss_scale", "learning_rate"]
        tags = [f"train/{name}" for name in figures] + [f"time/{name}_ms" for name in timers]
        self.assertEqual(sorted(curves), sorted(tags))
        for points in curves.values():
            self.assertEqual([p.step for p in points], list(range(1, len(points) + 1)))
        loss, rate = ([p.value for p in curves[f"train/{n}"]] for n in ("loss", "learning_rate"))
        self.assertGreater(loss[0], 2 * sum(loss[-20:]) / 20)
        self.assertAlmostEqual(rate[0], 2e-3)
        self.assertLess(rate[-1], 1e-5)
        self.assertEqual({p.value for p in curves["train/loss_scale"]}, {1})
        self.assertGreater(curves["time/backward_ms"][-1].value, 0)
