"""The node that the tests call."""

import ctypes
import sys
import time

import numpy as np

import gradwire as gw

job = gw.Job(sys.argv[1], name="helper", role="tool")
kept = {}


@job.register
def echo(value):
    return value


@job.register
def divide(a, b):
    return a / b


@job.register
def descend(depth, message):
    if not depth:
        raise KeyError(message)
    descend(depth - 1, message)


@job.register
def evaluate(source, *args):
    return eval(source, globals(), {"args": args})


@job.register
def keep(name, value):
    kept[name] = value


@job.register
def bounce(depth):
    return depth and 1 + job.call(job.caller(), "bounce", depth - 1)


@job.register
def wait_for_cancel():
    kept["began"] = True
    while not job.cancelled():
        time.sleep(0.005)
    kept["cancelled"] = True


@job.register
def hold_the_gil(seconds):
    ctypes.PyDLL(None).sleep(seconds)


@job.register
def give_and_overwrite(size):
    """The caller must get each array as it was when it was returned."""
    array = kept.setdefault("reused", np.zeros(size))
    array += 1
    return array


job.join()
print("ready", flush=True)
job.serve()
