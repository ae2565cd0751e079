"""The stream service: detectors in memory, kept in step with the store."""
