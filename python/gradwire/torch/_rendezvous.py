"""From PyTorch's ways of starting up to a node that is ready to join."""

import ipaddress
import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

from .._errors import DeadlineError, InvalidError
from .._job import Job

# MASTER_PORT itself is usually torchrun's or a process group's, and the next few other jobs'.
_PORT_OFFSET = 100
_LAST_PORT = 65535


@dataclass
class Place:
    job: Job
    is_fixed: bool
    notice: Path | None = None  # the file in which this node has left its address

    def withdraw_notice(self) -> None:
        if self.notice:
            self.notice.unlink(missing_ok=True)
        self.notice = None


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise InvalidError(f"the environment variable {name} is needed by env://, but not set")
    return os.environ[name]


def _whole(name: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InvalidError(f"{name} must be a whole number, not {text!r}") from None


def _port_from_environment() -> int:
    if os.environ.get("GRADWIRE_PORT"):
        return _whole("GRADWIRE_PORT", _variable("GRADWIRE_PORT"))
    port = _whole("MASTER_PORT", _variable("MASTER_PORT"))
    return port + _PORT_OFFSET if port + _PORT_OFFSET <= _LAST_PORT else port - _PORT_OFFSET


def _address(host: str, port: int | str) -> str:
    return f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"


def _host_to_listen_on(host: str) -> str:
    """Every interface, since the name may be a forwarder's, unless the job is to stay local."""
    with suppress(ValueError):
        if ipaddress.ip_address(host.strip("[]")).is_loopback:
            return host
    return host if host == "localhost" else "::" if ":" in host else "0.0.0.0"


def _given_or_found(url: SplitResult, name: str, given: int | None) -> int | None:
    if given is not None and given != -1:
        return given
    text = dict(parse_qsl(url.query)).get(name)
    if not text and url.scheme == "env":
        text = os.environ.get(name.upper())
    return _whole(name, text) if text else None


def _read_notice(path: Path, timeout: float) -> str:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError):
            if (text := path.read_text(errors="replace")).endswith("\n"):
                return text.strip()
        time.sleep(0.01)
    raise DeadlineError(f"rank 0 has not left its address in {path}")


def _meet_by_file(path: Path, options: dict[str, Any]) -> Place:
    if options["rank"] != 0:
        job = Job(_read_notice(path, options["timeout"]), **options)
        return Place(job, bool(options["workers"]))
    host = os.environ.get("MASTER_ADDR") or socket.gethostname()
    job = Job(listen=_address(_host_to_listen_on(host), 0), **options)
    try:
        path.write_text(_address(host, job.address.rpartition(":")[2]) + "\n")
    except OSError:
        job.close()
        raise
    return Place(job, bool(options["workers"]), path)


def _as_launched(rank: int, options: dict[str, Any]) -> Place:
    given = os.environ.get("GRADWIRE_RANK")
    if given and rank not in (-1, _whole("GRADWIRE_RANK", given)):
        raise InvalidError(f"the rank is {rank}, but the launcher's GRADWIRE_RANK is {given}")
    job = Job(rank=rank, **options)
    return Place(job, bool(options["workers"] or os.environ.get("GRADWIRE_WORKERS")))


def take_place(init_method: str, rank: int, world_size: int | None, **options: Any) -> Place:
    url = urlsplit(init_method)
    options["workers"] = _given_or_found(url, "world_size", world_size) or 0
    if url.scheme == "env" and any(map(os.environ.get, ["GRADWIRE_JOIN", "GRADWIRE_WORKERS"])):
        return _as_launched(rank, options)
    options["rank"] = _given_or_found(url, "rank", rank)
    if options["rank"] is None:
        raise InvalidError("the rank is not given, as an argument or by the init_method")
    if url.scheme == "file" and url.path:
        return _meet_by_file(Path(url.path), options)
    if url.scheme == "env":
        host, port = _variable("MASTER_ADDR"), _port_from_environment()
    elif url.scheme == "tcp" and url.hostname and url.port:
        host, port = url.hostname, url.port
    else:
        raise InvalidError(
            f"an init_method is env://, tcp://HOST:PORT or file:///PATH, not {init_method!r}"
        )
    if options["rank"] == 0:
        job = Job(listen=_address(_host_to_listen_on(host), port), **options)
    else:
        job = Job(_address(host, port), **options)
    return Place(job, bool(options["workers"]))
