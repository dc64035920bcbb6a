"""`edges()`: learns which potential edges earn their cost.

- `stage` runs the learner until it stops improving, and turns what it found into candidates.
- `learner` draws graphs, and decides from their scores which edges to keep.
- `trials` runs one graph on one row, and estimates the gradient from a row's scores.

An *inner* edge is a potential edge that doesn't end at the output. `docs/benchmarks/optimizer.md`
gives what is lost when each part is turned off.
"""
