"""Figures of plain arrays.

A `plot_*` function draws on matplotlib axes. Its `render_*` counterpart lays out a whole figure as
a `Chart`. Importing these modules does not import matplotlib, except for `canvas`.
"""
