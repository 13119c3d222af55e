"""Chooses the target's instructions."""
