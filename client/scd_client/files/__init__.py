"""Recorded sequences, for `scd detect`.

`formats` gives a `source` as chunks of cells, and `rows` adds their times and splits them into streams. For each,
`survey` learns what the columns hold, `plan` decides what to watch, and `watch` feeds a detector. `scan` runs them.
"""
