"""Clients, Gymnasium wrappers, agents and experiments for SCD."""
