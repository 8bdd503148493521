"""A program that is written for `gradwire run`, under real Open MPI and SLURM."""

import os
import shlex
import subprocess
from pathlib import Path

from jobs import PATIENCE, JobTest

BUILD = Path(os.environ["GRADWIRE"]).parent
SBATCH = Path(__file__).parents[2] / "examples" / "cluster" / "train.sbatch"
# With no way out, since these daemons ask for no credentials. Its end is theirs too.
ISOLATED = "unshare --net --pid --uts --fork --kill-child --mount-proc".split()
ISOLATED += ["--map-root-user"] * (os.getuid() != 0)

SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
NodeName=localhost CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""
START_SLURM = """
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
until sinfo --noheader 2>/dev/null | grep -qw idle; do sleep 0.1; done
"""


class Launchers(JobTest):
    def setUp(self):
        super().setUp()
        if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
            self.skipTest("namespaces cannot be made here")
        (self.folder / "slurm.conf").write_text(SLURM_CONF.format(self.folder))
        self.environment["SLURM_CONF"] = str(self.folder / "slurm.conf")
        self.environment["PATH"] = f"{BUILD}:{self.environment['PATH']}:/usr/sbin:/sbin"

    def shell(self, script):
        """Returns its status and its output."""
        # Neither launcher starts on a host that has loopback alone.
        prelude = "ip link set lo up; ip link add name eth0 up type veth peer name eth1\n"
        prelude += "ip link set eth1 up; ip address add 192.0.2.1/24 dev eth0; hostname localhost\n"
        done = subprocess.run(
            [*ISOLATED, "sh", "-c", prelude + script],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=2 * PATIENCE,
        )
        return done.returncode, done.stdout

    def assert_trained(self, outcome, workers):
        status, output = outcome
        self.assertEqual((status, output.count("slope 3.000")), (0, workers), output)

    def test_mpirun_places_servers_and_workers(self):
        mpirun = "mpirun --allow-run-as-root --oversubscribe -n 5"
        self.assert_trained(self.shell(f"{mpirun} gradwire serve --servers 2 -- fit_line"), 3)

    def test_with_a_store_the_job_outlives_its_first_process(self):
        script = """
        etcd >etcd.log 2>&1 &
        job=etcd://127.0.0.1:2379
        srun -n 4 gradwire serve --servers 2 --store $job --replicas 2 --checkpoint saved -- \\
            sh -c 'until [ -e go ]; do sleep 0.1; done; exec fit_line' &
        until gradwire status $job 2>&1 | grep -q server1; do sleep 0.1; done
        kill -KILL $(gradwire call $job gw.status --to server0 | grep -o 'pid[^,]*' | tr -dc 0-9)
        touch go
        wait $! || [ $? = 137 ]
        """
        self.assert_trained(self.shell(START_SLURM + script), 2)
        self.assertIn("slope", self.gradwire("checkpoint", "inspect", "saved"))

    def test_the_batch_script_trains_and_saves(self):
        submit = f"sbatch --wait --output job.log {shlex.quote(str(SBATCH))} fit_line"
        self.assert_trained(self.shell(f"{START_SLURM}{submit} && cat job.log"), 4)
        self.assertIn("slope", self.gradwire("checkpoint", "inspect", "checkpoints"))

    def test_steps_side_by_side_and_our_own_launcher_in_one_keep_apart(self):
        steps = """
        srun -n 3 gradwire serve -- fit_line & first=$!
        srun -n 2 gradwire serve -- fit_line & second=$!
        srun -n 2 gradwire run --workers 2 -- fit_line && wait $first && wait $second
        """
        self.assert_trained(self.shell(START_SLURM + steps), 2 + 1 + 4)
