"""Places a change, names it, revises the name, and merges contexts that prove to be one."""
