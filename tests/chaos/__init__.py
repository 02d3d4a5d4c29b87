"""Plays one request against scripted models, tools and people that misbehave, in processes that get killed.

A scenario's seed fixes what each of them does in turn. How their threads interleave is left to the machine.

To cover a new feature, give it a name and its team sections in `parts`, add its moves to `models.MOVES`, and say in
`guarantees` what must hold. A new kind of process is a `Play.process`.

The part `planted` has a team of its own: see `planted`, its tools in `desk`, `obedient` and `unasked`.
"""
