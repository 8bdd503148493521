import gc
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from waiting import eventually

import gradwire as gw

DTYPES = ["float32", "float64", "int64", "int32", "uint8", "float16", "bool"]


@pytest.fixture(params=["helper", "tester"])
def echo(request, job):
    job.register(lambda value: value, "echo")
    if request.param == "helper":
        request.getfixturevalue("helper")
    return lambda value: job.call(request.param, "echo", value)


def test_plain_values_come_back_as_they_went(echo):
    values = [None, True, 0, -(2**63), 2**63 - 1, 1.5, "", "naïve 雪", b"", b"\0\xff", [], {}]
    values += [{"a": [1, {2: None}], (1, (2,)): b"x"}, list(range(100))]
    for value in values:
        assert repr(echo(value)) == repr(value)
    simpler = echo((np.int8(3), np.float32(0.5), np.bool_(True), bytearray(b"x"), np.float64(2)))
    assert repr(simpler) == "[3, 0.5, True, b'x', 2.0]"


def test_arrays_keep_their_type_shape_and_elements(echo):
    for dtype in DTYPES:
        whole = (np.arange(200_000) % 7).astype(dtype).reshape(100, 40, 50)
        frozen = whole[0, 0, 1, ...].copy()
        frozen.flags.writeable = False
        swapped = whole[0].astype(whole.dtype.newbyteorder())
        for array in (
            whole,
            whole.T,
            whole[::-2, 3],
            whole[:0],
            whole[1, 1, 1, ...],
            frozen,
            swapped,
        ):
            back = echo(array)
            assert (type(back), back.dtype.name, back.shape) == (np.ndarray, dtype, array.shape)
            assert_array_equal(back, array)


def test_other_libraries_arrays_cross_by_dlpack(echo):
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    for array in np.arange(6.0).reshape(2, 3).T, np.array(2.0):
        assert_array_equal(echo(Foreign(array)), array)


def test_any_buffer_crosses_as_an_array(echo):
    assert echo(memoryview(np.arange(6.0))[::2]).tolist() == [0, 2, 4]


def test_sparse_arrays_cross(echo):
    back = echo(gw.Sparse(9, np.array([1, 7]), np.eye(2)))
    assert (back.height, back.indices.tolist()) == (9, [1, 7])
    assert_array_equal(back.values, np.eye(2))


@pytest.mark.parametrize("size", [3, 1 << 18])
def test_no_two_holders_share_elements(job, echo, size):
    array = np.ones(size)
    first, second = echo([array, array])
    first += 1
    second += 2
    reference = job.share(array)
    array += 5
    reference.fetch()[:] = 9
    reference.fetch_async().result()[:] = 9
    assert [set(each) for each in (array, first, second, reference.fetch())] == [{6}, {2}, {3}, {1}]


def test_a_result_is_what_it_was_when_returned(job, helper):
    references = []
    for _ in range(3):
        references.append(job.remote("helper", "give_and_overwrite", 1 << 18))
        references[-1].fetch()
    assert [set(each.fetch()) for each in references] == [{1}, {2}, {3}]


def test_a_fresh_result_is_sent_without_a_copy_and_then_freed(job):
    made = []

    @job.register
    def make():
        array = np.ones(1 << 18)
        made.append(weakref.ref(array))
        return array

    reference = job.remote("tester", "make")
    reference.fetch()[:] = 2
    assert set(made[0]()) == set(reference.fetch()) == {1}
    del reference
    eventually(lambda: made[0]() is None)


def test_what_cannot_be_sent_is_named(job):
    job.register(lambda value: value, "echo")
    loop = []
    loop.append(loop)
    for value, words in [
        ({1}, "type set"),
        (2**63, "64 bits"),
        ("a\0b", "NUL"),
        (np.zeros(2, np.int16), "int16"),
        (np.array(["a"]), "<U1"),
        (np.array([None]), "object"),
        (np.zeros((1,) * 20), "dimensions"),
        (np.ma.array([1.0], mask=[1]), "MaskedArray"),
        (np.timedelta64(1, "ns"), "timedelta64"),
        (loop, "nest"),
        (job.call_async("tester", "echo", 1), "result"),
        (gw.Sparse(1, np.array([5]), np.ones((1, 1))), "5"),
    ]:
        with pytest.raises(gw.InvalidError, match=words) as raised:
            job.call("tester", "echo", [value])
        assert raised.value.outcome == gw.Outcome.DID_NOT_RUN
    with pytest.raises(UnicodeEncodeError):
        job.call("tester", "echo", "\ud800")
    assert job.call("tester", "echo", 1) == 1


def test_calls_leak_no_objects(job, echo):
    def work():
        value = [
            1.5,
            "text",
            {"k": np.ones(3)},
            job.share(1),
            gw.Sparse(2, np.array([0]), np.ones(1)),
        ]
        for _ in range(500):
            echo(value)
            job.call_async("tester", "echo", value).result()
            with pytest.raises(gw.InvalidError):
                echo([value, set()])

    work()
    gc.collect()
    before = sys.getallocatedblocks()
    work()
    gc.collect()
    assert sys.getallocatedblocks() - before < 250
