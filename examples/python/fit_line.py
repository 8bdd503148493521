"""Workers fit a line together.  gradwire run --servers 1 --workers 2 -- python fit_line.py"""

import numpy as np

import gradwire as gw

with gw.connect() as job:
    w = job.parameter("w", init=np.zeros(2), optimizer=gw.SGD(lr=0.1))
    random = np.random.default_rng(job.rank)
    for _ in range(300):
        x = np.c_[random.normal(size=32), np.ones(32)]
        error = x @ w.pull() - x @ [3.0, -1.0]
        w.push(x.T @ error / 32)
    print("y = {:.2f} x {:+.2f}".format(*w.pull()))
