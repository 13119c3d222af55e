"""Walks the range of a launch: by rows, or by groups and the pieces between their barriers."""
