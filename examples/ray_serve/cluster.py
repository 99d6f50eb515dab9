"""A cluster on this machine alone, which listens on loopback and calls no other host."""

import os
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

LOOPBACK = "127.0.0.1"
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")  # Read on import.

import ray  # noqa: E402
from ray import serve  # noqa: E402


@contextmanager
def local_cluster(cpus: int) -> Iterator[str]:
    """Yields the address of its HTTP proxy."""
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks the clouds' metadata services where it runs, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with mock.patch.dict(os.environ, HOME=home, PYTHONUSERBASE=site.getuserbase()):
            ray.init(
                address="local",
                num_cpus=cpus,
                include_dashboard=False,
                object_store_memory=100 << 20,
                _node_ip_address=LOOPBACK,
                _temp_dir=home,
            )
        try:
            serve.start(http_options={"host": LOOPBACK, "port": port})
            yield f"http://{LOOPBACK}:{port}/"
        finally:
            serve.shutdown()
            ray.shutdown()
