"""What a context is, for each form of stream. `scd.judge` turns any of them into verdicts."""
