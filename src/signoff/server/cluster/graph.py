"""Aegra runs a graph's file afresh. By way of this one, it shares the team that the routes have loaded."""

from signoff.graphs.entry import graph

__all__ = ["graph"]
