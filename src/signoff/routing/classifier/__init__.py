"""The router's tier 1: a classifier that learns from examples, and abstains unless it meets a target precision."""

from signoff.routing.classifier.reader import Classifier, Reading
from signoff.routing.classifier.team import load, needs, train

__all__ = ["Classifier", "Reading", "load", "needs", "train"]
