"""Submitting through TIRA, and rehearsing it. May import the task's commands."""
