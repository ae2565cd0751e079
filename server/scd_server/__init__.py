"""The SCD server: routes, the stream service and the store."""
