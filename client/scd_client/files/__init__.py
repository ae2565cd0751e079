"""Recorded sequences, for `scd detect`.

`source` gives a file's bytes or text, `formats` its rows as chunks of cells, `plan` decides what each column is, and
`values` reads the cells. `scan` runs them in turn and feeds a detector.
"""
