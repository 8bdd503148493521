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


def measure(options):
    """The median over the rounds, by contender, link and workload."""
    times = defaultdict(list)
    gradwire = options.build / "gradwire"
    for _ in range(options.rounds):
        commands = {("bare", "tcp"): [options.build / "tests/floors"]}
        for link in LINKS:
            commands["PyTorch", link] = [options.python, HERE / "torch_rpc.py", link]
            commands["gradwire", link] = [gradwire, "bench", "--link", link]
        for who, command in commands.items():
            for workload, time in microseconds_by_workload(*command).items():
                times[(*who, workload)].append(time)
        times["PyTorch", "demo"].append(training_seconds(options.python, HERE / "torch_demo.py"))
        times["gradwire", "demo"].append(training_seconds(gradwire, "demo"))
    return {key: statistics.median(each) for key, each in times.items()}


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


GROUPS = {"calls": compare_calls, "models": compare_models}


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
