#!/usr/bin/env python3
"""Runs `embed-step` on two servers with and without replicas in turn, and prints the ratios."""

import argparse
import statistics
from collections import defaultdict

from compare import HERE, LINKS, output_of

SETUPS = {
    "none": ([], {}),
    "1": (["--replicas", "1"], {}),
    "2": (["--replicas", "2"], {}),
    "2, in 12 tablets": (["--replicas", "2"], {"GRADWIRE_TABLETS": "12"}),
}


def microseconds(gradwire, link, flags, settings):
    worker = 'exec "$0" bench --peer "$GRADWIRE_JOIN" embed-step'
    command = [gradwire, "run", "--servers", "2", *flags, "--", "sh", "-c", worker, gradwire]
    output = output_of(*command, GRADWIRE_LINK=link, GRADWIRE_THREADS="1", **settings)
    return float(output.split()[-2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradwire", default=str(HERE.parents[1] / "build" / "gradwire"))
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print("| Replicas | Link | µs | Of the time with none | Lowest and highest |")
    print("| --- | --- | --: | --: | --- |")
    for link in LINKS:
        times = defaultdict(list)
        for _ in range(options.rounds):
            for name, setup in SETUPS.items():
                times[name].append(microseconds(options.gradwire, link, *setup))
        for name, own in times.items():
            ratios = [a / b for a, b in zip(own, times["none"], strict=True)]
            print(
                f"| {name} | {link} | {statistics.median(own):,.0f} "
                f"| {statistics.median(ratios):.2f}× | {min(ratios):.2f} to {max(ratios):.2f} |"
            )


if __name__ == "__main__":
    main()
