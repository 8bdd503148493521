#!/usr/bin/env python3
"""Runs gradwire, PyTorch and the bare links in turn, and prints how they compare, in Markdown.

It exits with 1 if a target is missed. docs/performance.md has the method.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from chart import draw

HERE = Path(__file__).resolve().parent
LINKS = ["shm", "tcp"]

# For each link: whose time ours is set against, and the least that the ratio should be.
TARGETS = {
    "call": [("PyTorch", 20), ("zeromq-16", 0.9)],
    "call-rate": [("PyTorch", 150), ("PyTorch", 100)],
    "echo-4k": [("PyTorch", 25), ("zeromq-4096", 0.9)],
    "echo-1m": [("PyTorch", 4), ("zeromq-1048576", 0.75)],
    "echo-64m": [("PyTorch", 5), ("tcp-67108864", 0.9)],
    "rref": [("PyTorch", 15), ("zeromq-4096", 0.8)],
    "split-step": [("PyTorch", 4), ("PyTorch", 4)],
    "embed-step": [("PyTorch", 6), ("PyTorch", 4)],
    "dense-step": [("PyTorch", 5), ("tcp-100000000", 0.85)],
}

# The least speed-up over Gloo, on each link.
ALLREDUCE_TARGETS = {"allreduce-4k": [100, 2.5], "allreduce-100m": [3, 1]}

# The same for gradwire.torch over PyTorch.
PYTHON_TARGETS = {
    "call": [5, 1.7],
    "call-rate": [10, 10],
    "echo-64m": [3, 1.5],
    "split-step": [1.5, 1.5],
}

# Layers, heads, width, length and batch.
TRANSFORMERS = ["2 4 64 32 8", "2 4 128 64 16", "4 4 256 128 8", "2 4 128 512 2"]


def output_of(*command, **settings):
    environment = os.environ | settings
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    if done.returncode:
        sys.exit(f"{done.stderr}{command[0]} failed with status {done.returncode}")
    return done.stdout


def microseconds_by_workload(*command):
    lines = re.findall(r"^(\S+) (\S+) (us|calls/s)$", output_of(*command), re.MULTILINE)
    return {name: float(n) if unit == "us" else 1e6 / float(n) for name, n, unit in lines}


def training_seconds(*command):
    return sum(60000 / int(rate) for rate in re.findall(r"(\d+) samples/s", output_of(*command)))


def medians(commands, rounds, demos=None):
    """Over the rounds, by contender, link and workload."""
    times = defaultdict(list)
    for _ in range(rounds):
        for who, command in commands.items():
            for workload, time in microseconds_by_workload(*command).items():
                times[(*who, workload)].append(time)
        for who, command in (demos or {}).items():
            times[who, "demo"].append(training_seconds(*command))
    return {key: statistics.median(each) for key, each in times.items()}


def measure(options):
    gradwire = options.build / "gradwire"
    commands = {("bare", "tcp"): [options.build / "tests/floors"]}
    for link in LINKS:
        commands["PyTorch", link] = [options.python, HERE / "torch_rpc.py", link]
        commands["gradwire", link] = [gradwire, "bench", "--link", link, *TARGETS]
    demos = {"PyTorch": [options.python, HERE / "torch_demo.py"], "gradwire": [gradwire, "demo"]}
    return medians(commands, options.rounds, demos)


def rounded(number):
    return f"{float(f'{number:.3g}'):,g}"


def report(times):
    """Prints the table, and returns what is missed."""
    missed = []
    print("| Workload | Link | gradwire, µs | PyTorch, µs | Speed-up | Of the bare link | Target |")
    print("| --- | --- | --: | --: | --: | --: | --- |")
    for column, link in enumerate(LINKS):
        for workload, targets in TARGETS.items():
            reference, least = targets[column]
            ours, theirs = times["gradwire", link, workload], times["PyTorch", link, workload]
            is_bare = reference != "PyTorch"
            ratio = (times["bare", link, reference] if is_bare else theirs) / ours
            if ratio < least:
                missed.append(f"{workload} on {link}")
            cells = [f"`{workload}`", link, rounded(ours), rounded(theirs)]
            cells += [f"{rounded(theirs / ours)}×", f"{ratio:.2f}×" if is_bare else ""]
            cells += [f"{least}×{' bare' * is_bare}{', missed' * (ratio < least)}"]
            print("|", " | ".join(cells), "|")
    ours, theirs = times["gradwire", "demo"], times["PyTorch", "demo"]
    print(f"\nThe demo trains in {ours:.1f} s, and one PyTorch process in {theirs:.1f} s.")
    return missed + ["the demo"] * (ours >= theirs)


def compare_calls(options):
    times = measure(options)
    if options.chart:
        speed_ups = {
            name: [times["PyTorch", link, name] / times["gradwire", link, name] for link in LINKS]
            for name in TARGETS
        }
        options.chart.write_text(draw(speed_ups, ["same host", "ZeroMQ over TCP"]))
    return report(times)


def loss_and_step(*command):
    return [float(n) for n in output_of(*command, GRADWIRE_THREADS="1").split()[1:4:2]]


def compare_models(options):
    missed = []
    print("| Layers | Heads | Width | Length | Batch | gradwire, ms | PyTorch, ms | Speed-up |")
    print("| --: | --: | --: | --: | --: | --: | --: | --: |")
    for sizes in map(str.split, TRANSFORMERS):
        rounds = []
        for _ in range(options.rounds):
            loss, ours = loss_and_step(options.build / "tests/transformer_step", *sizes)
            expected, theirs = loss_and_step(options.python, HERE / "torch_transformer.py", *sizes)
            if abs(loss - expected) > 1e-3:
                sys.exit(f"The two do different work: their losses are {loss} and {expected}.")
            rounds.append((ours / 1000, theirs / 1000))
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(
            "|", " | ".join([*sizes, rounded(ours), rounded(theirs)]), f"| {theirs / ours:.2f}× |"
        )
        missed += [f"the transformer {' '.join(sizes)}"] * (ours > theirs)
    return missed


def compare_collectives(options):
    mpi = options.build / "tests/mpi_allreduce"
    if not mpi.exists():
        sys.exit("Install libopenmpi-dev and openmpi-bin, and run scripts/test again.")
    mpirun = "mpirun -n 2 --allow-run-as-root --oversubscribe --mca pml ob1".split()
    mpirun += "--mca btl_tcp_if_include lo --mca oob_tcp_if_include lo --mca btl".split()
    commands = {("Gloo", "tcp"): [options.python, HERE / "torch_allreduce.py"]}
    for link, transport in zip(LINKS, ["self,vader", "self,tcp"], strict=True):
        bench = [options.build / "gradwire", "bench", "--link", link]
        commands["gradwire", link] = [*bench, *ALLREDUCE_TARGETS]
        commands["Open MPI", link] = [*mpirun, transport, mpi]
    times = medians(commands, options.rounds)
    missed = []
    print("| Workload | Link | gradwire, µs | Gloo, µs | Open MPI, µs | Over Gloo | Target |")
    print("| --- | --- | --: | --: | --: | --: | --- |")
    for workload, targets in ALLREDUCE_TARGETS.items():
        for link, least in zip(LINKS, targets, strict=True):
            ours, gloo = times["gradwire", link, workload], times["Gloo", "tcp", workload]
            is_missed = gloo / ours < least
            missed += [f"{workload} on {link}"] * is_missed
            cells = [f"`{workload}`", link]
            cells += map(rounded, [ours, gloo, times["Open MPI", link, workload]])
            cells += [f"{rounded(gloo / ours)}×", f"{least}×{', missed' * is_missed}"]
            print("|", " | ".join(cells), "|")
    return missed


def compare_python(options):
    os.environ["PYTHONPATH"] = str(options.build / "python")
    commands = {}
    for link in LINKS:
        commands["PyTorch", link] = [options.python, HERE / "torch_rpc.py", link]
        commands["gradwire", link] = [*commands["PyTorch", link], "gradwire"]
    times = medians(commands, options.rounds)
    missed = []
    print("| Workload | Link | gradwire.torch, µs | PyTorch, µs | Speed-up | Target |")
    print("| --- | --- | --: | --: | --: | --- |")
    for column, link in enumerate(LINKS):
        for workload in TARGETS:
            ours, theirs = times["gradwire", link, workload], times["PyTorch", link, workload]
            least = PYTHON_TARGETS.get(workload, [0, 0])[column]
            is_missed = theirs / ours < least
            missed += [f"{workload} on {link} from Python"] * is_missed
            cells = [f"`{workload}`", link, rounded(ours), rounded(theirs)]
            cells += [
                f"{rounded(theirs / ours)}×",
                f"{least}×{', missed' * is_missed}" * bool(least),
            ]
            print("|", " | ".join(cells), "|")
    return missed


GROUPS = {
    "calls": compare_calls,
    "models": compare_models,
    "collectives": compare_collectives,
    "python": compare_python,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--only", choices=GROUPS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (options.build / "tests/floors").exists():
        parser.error(f"{options.build} has no tests/floors: run scripts/test first")
    missed = []
    for group in [options.only] if options.only else GROUPS:
        missed += GROUPS[group](options)
    print(f"Missed: {', '.join(missed)}." if missed else "All targets met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
