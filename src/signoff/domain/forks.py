"""A forked process has none of its parent's threads, and must not share its connections."""

import os
from collections.abc import Callable


def in_child(reset: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork.
        os.register_at_fork(after_in_child=reset)
