"""Learners act, learn, copy themselves and forget a region. They know nothing about detection."""
