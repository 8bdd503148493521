import time


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def output_of(process):
    """Of one that ends well and complains of nothing."""
    output, complaints = process.communicate(timeout=60)
    assert (process.returncode, complaints) == (0, "")
    return output
