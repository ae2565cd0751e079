"""What one request may hold. What one stream may hold is in `scd.limits`."""

MAX_BODY_BYTES = 32 * 2**20
MAX_BODY_VALUES = 5_000_000
MAX_BODY_SECONDS = 60
MAX_NESTING = 8
MAX_BATCH_STEPS = 1_000_000
MAX_NAME_LENGTH = 200
MAX_PAGE = 1_000
MAX_TRACE_BINS = 2_000
MAX_TRACE_CHANNELS = 8
MAX_WAIT_SECONDS = 50  # proxies tend to give up after 60
MAX_COUNT = 2**63 - 1
