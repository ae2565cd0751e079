"""The HTTP clients.

`connection` and `protocol` hold all the logic and do no I/O: each operation is a generator that yields requests and
pauses. `blocking` and `asynchronous` are the two shells that carry them out.
"""
