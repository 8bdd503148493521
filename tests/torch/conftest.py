import gc
import os

os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", GRADWIRE_KEY=os.urandom(16).hex())
os.environ.update(TP_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")

import pytest  # noqa: E402

pytest.register_assert_rewrite("library", "processes")

from library import IS_OURS, WORKERS, assert_drains, forget_state, on_all, rpc  # noqa: E402
from processes import Processes, join, serve  # noqa: E402


@pytest.fixture
def processes():
    made = Processes()
    yield made
    made.kill()


@pytest.fixture(scope="session")
def four_workers():
    """This process is worker0."""
    made = Processes()
    try:
        for rank in 1, 2, 3:
            made.start(serve, rank)
        os.environ.update(made.environment)
        gc.freeze()
        join(0)
        yield
        rpc.shutdown()
        assert made.finish() == [0, 0, 0]
    finally:
        made.kill()


@pytest.fixture
def cluster(four_workers, request):
    """After each test, no worker has any reference, context or call left."""
    failures = request.session.testsfailed
    yield
    on_all(WORKERS, forget_state)
    if IS_OURS and not failures and not request.session.testsfailed:  # or a traceback holds some
        assert_drains()
