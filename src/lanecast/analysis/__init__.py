"""Facts about IR that passes ask for. Nothing here changes it."""
