"""What one stream can hold, embedded or served."""

MAX_SYMBOL_LENGTH = 1_000
MAX_SYMBOLS = 2_000_000
MAX_DIMENSIONS = 256
MAX_CONTEXTS = 128
MAX_MAGNITUDE = 1e100  # squares and their sums stay finite
