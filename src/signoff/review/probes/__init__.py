"""The team's own checks: frozen when the work is handed out, and run on each answer."""

from signoff.review.probes.checks import findings, freeze
from signoff.review.probes.function import VARIABLES

__all__ = ["VARIABLES", "findings", "freeze"]
