"""The isolated reviewer: a process with its own rules and rubrics, and with no tools and no ledger."""

from signoff.review.isolation.process.judging import own_copy
from signoff.review.isolation.process.serving import Reviewer
from signoff.review.isolation.signatures import Keys

__all__ = ["Keys", "Reviewer", "own_copy"]
