"""The router's tier 1: a classifier that learns from examples, and abstains unless it meets a target precision."""

from signoff.routing.classifier.team import load, needs, train

__all__ = ["load", "needs", "train"]
