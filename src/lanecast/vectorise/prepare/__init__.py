"""Rewrites the body of one work-item into the forms that plans need. Nothing here makes vector code."""
