"""Adds code that measures a kernel's arithmetic. The front end must have taken the notes of `ir/notes.py`.

`tallies` counts what happens and keeps the extremes, and `histograms` counts results by their bits. `ideals` computes
beside each value what it would be if nothing were rounded or clamped, and `powers` adds up the errors against those.
Each returns a kernel with more parameters, and what it takes to read them.
"""
