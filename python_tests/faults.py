"""Injects a fault that only the copy with the plugin has."""

from contextlib import contextmanager

import torchgraft


@contextmanager
def registered(pattern, target):
    torchgraft.register(torchgraft.Rule("wrong", pattern, target))
    try:
        yield
    finally:
        torchgraft.unregister("wrong")
