"""The durable record: streams, their batches and their events, on SQLite or PostgreSQL."""
