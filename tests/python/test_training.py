import math
import os
import sys
import textwrap
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from waiting import output_of

import gradwire as gw

# The weight that is 1 at first, after gradients of 2 and then 1, worked out from the formulas.
ADAM_SECOND = (0.28 / 0.19) / np.sqrt(0.004996 / 0.001999)
OPTIMIZERS = [
    (gw.SGD(0.1, momentum=0.5, nesterov=True), 1 - 0.1 * 3 - 0.1 * 2),
    (gw.SGD(0.1, schedule=gw.Schedule(warmup_steps=2)), 1 - 0.05 * 2 - 0.1),
    (gw.Adam(), 1 - 1e-3 - 1e-3 * ADAM_SECOND),
    (gw.Adam(0.1, betas=(0, 0), eps=1), 1 - 0.1 * 2 / 3 - 0.1 / 2),
    (gw.AdamW(0.1), (0.999 - 0.1) * 0.999 - 0.1 * ADAM_SECOND),
    (gw.SparseAdam(0.1), 1 - 0.1 - 0.1 * ADAM_SECOND),
    (gw.RMSprop(), 1 - 0.02 / np.sqrt(0.04) - 0.01 / np.sqrt(0.0496)),
    (gw.Adagrad(), 1 - 0.01 - 0.01 / np.sqrt(5)),
    (gw.RowAdagrad(1, initial_accumulator_value=5, lr_decay=1), 1 - 2 / 3 - 0.5 / np.sqrt(10)),
    (gw.FTRL(1, initial_accumulator_value=0), -1 / np.sqrt(5)),
]


def test_each_optimizer_takes_its_settings(job, servers):
    for number, (optimizer, expected) in enumerate(OPTIMIZERS):
        w = job.parameter(f"w{number}", init=np.ones((1, 1)), optimizer=optimizer)
        for gradient in 2.0, 1.0:
            w.push(gw.Sparse(1, np.array([0]), np.full((1, 1), gradient)))
        assert_allclose(w.pull(), expected, rtol=1e-5, err_msg=repr(optimizer))
        assert (w.optimizer.lr, w.optimizer["steps"]) == (optimizer.lr, 2)


def test_a_parameter_is_pushed_pulled_and_retuned(job, servers):
    ones = np.ones(1_000_000, np.float32)
    w = job.parameter("w", init=ones, optimizer=gw.SGD(lr=1))
    assert set(w.push_pull(ones)) == {0}
    w.optimizer.lr = 0.5
    w.push_async(ones)
    w.pull()[:] = 7
    assert set(w.pull_async().result()) == {-0.5}
    assert job.parameter("w").optimizer.lr == 0.5
    assert (w.info()["steps"], len(w.info()["bytes"])) == (2, 2)
    with pytest.raises(gw.InvalidError, match="f64"):
        w.push(ones.astype(float))
    with pytest.raises(gw.InvalidError):
        w.optimizer.lr = -1
    with pytest.raises(AttributeError):
        w.optimizer.learning_rate = 1
    with pytest.raises(gw.InvalidError, match="frozen"):
        job.parameter("ice", init=ones).optimizer.lr = 1
    with pytest.raises(gw.InvalidError, match="Adam"):
        job.parameter("v", init=ones, optimizer=gw.SGD)
    job.delete("w")
    with pytest.raises(gw.NotFoundError):
        w.pull()


def test_closing_reports_just_the_failed_pushes_that_nobody_saw(job, servers):
    w = job.parameter("w", init=np.zeros(1), optimizer=gw.SGD())
    with pytest.raises(gw.InvalidError):
        w.push_async(np.array([np.nan])).result()
    w.push_async(np.array([np.nan]))
    w.push_async(np.ones(1))
    w.pull()
    with pytest.raises(gw.InvalidError, match="NaN") as raised:
        job.close()
    assert raised.value.__notes__ == ["1 of the pushes that nobody waited for failed."]


def test_a_table_has_a_row_for_any_key(job, servers):
    users = job.table("users", dim=2, init=1.0, optimizer=gw.SGD(lr=1))
    users.push([5, -9, 5], np.ones((3, 2), np.float32))
    users.push_async(np.array([2**64 - 9], np.uint64), np.ones((1, 2), np.float32))
    assert users.lookup([[5, -9, 3]])[..., 0].tolist() == [[-1, -1, 1]]
    bags = users.lookup_async([5, -9, 3], pooling="sum", offsets=[0, 2]).result()
    assert bags[:, 0].tolist() == [-2, 1]
    assert users.lookup([5, 3], pooling="mean", offsets=[0])[:, 0].tolist() == [0]
    assert users.lookup([2**64 - 9, 3])[:, 0].tolist() == [-1, 1]
    assert users.lookup([]).shape == (0, 2)
    with pytest.raises(gw.InvalidError):
        users.lookup([1.5])
    words = job.table("words", dim=5000, init=gw.Uniform(2, 4), string_keys=True)
    row = words.lookup(np.array(["雪"]))
    assert 2 <= row.min() < 2.1 and 3.9 < row.max() <= 4
    assert_array_equal(row, words.lookup(["雪"]))
    assert words.lookup([]).shape == (0, 5000)
    row = job.table("bell", dim=5000, init=gw.Normal(1, 3)).lookup([0])
    assert_allclose([row.mean(), row.std()], [1, 3], atol=0.2)


def test_a_checkpoint_brings_everything_back(job, servers, tmp_path):
    job.parameter("w", init=np.ones(3), optimizer=gw.Adam()).push(np.ones(3))
    job.table("t", dim=1, optimizer=gw.SGD(lr=1)).push([4], np.ones((1, 1), np.float32))
    job.metadata = {"epoch": 3}
    before = job.parameter("w").pull()
    job.export_file("w", tmp_path / "w.npy")
    job.save(tmp_path / "saved")
    job.metadata = None
    for name in job.parameters():
        job.delete(name)
    job.restore(tmp_path / "saved")
    job.import_file("copy", tmp_path / "w.npy")
    found = job.parameters()
    for weights in found["w"].pull(), found["copy"].pull(), np.load(tmp_path / "w.npy"):
        assert_array_equal(weights, before)
    assert (found["t"].lookup([4]).item(), job.metadata) == (-1, {"epoch": 3})


def test_a_scope_limits_the_wait_for_a_group_but_not_its_life(job):
    with gw.connect(job.address, timeout=math.inf) as patient:
        with pytest.raises(gw.DeadlineError, match="forming a group"), patient.scope(timeout=0.05):
            patient.group([patient.name, "tester"])
    with job.scope(timeout=3):
        group = job.group(["tester"])
        time.sleep(3)
    assert group.all_reduce(np.ones(1)) == 1


def test_three_workers_run_rounds_and_every_collective(start):
    source = """
        job = gw.connect()
        rank = job.rank
        w = job.parameter("w", init=np.zeros(1), optimizer=gw.SGD(lr=1), consistency="synchronous")
        assert w.push_pull(np.full(1, float(rank))) == -1
        assert job.exchange(rank) == {"worker0": 0, "worker1": 1, "worker2": 2}
        with job.group() as group:
            assert (group.rank, group.size, job.count()) == (rank, 3, 3)
            x = np.full(100_000, rank + 1.0)
            parts = [np.array([10 * rank + to]) for to in range(3)]
            for op, right in dict(sum=6, average=2, product=6, min=1, max=3).items():
                assert set(group.all_reduce(x, op)) == {right}
            assert set(group.all_reduce_async(x).result()) == {6} and set(x) == {rank + 1}
            reduced, gathered = group.reduce(x, 1), group.gather(parts[0], 1)
            assert (set(reduced), gathered) == ({6}, [0, 10, 20]) if rank == 1 else (
                reduced is gathered is None)
            assert set(group.broadcast(x, 2)) == {3}
            assert group.all_gather(parts[0]) == [0, 10, 20]
            assert group.scatter(parts if rank == 2 else None, 2) == 20 + rank
            assert group.all_to_all(parts) == [rank, 10 + rank, 20 + rank]
            assert group.reduce_scatter(parts) == 30 + 3 * rank
            try:
                group.all_reduce(np.ones(rank + 1))
            except gw.InvalidError:
                group.barrier()
                assert group.reform().all_reduce(parts[0]) == 30
                print("all well")
        job.shutdown()
    """
    program = "import numpy as np, gradwire as gw\n" + textwrap.dedent(source)
    run = [os.environ["GRADWIRE"], "run", "--servers", "1", "--workers", "3", "--"]
    assert output_of(start(*run, sys.executable, "-c", program)).count("all well") == 3
