"""Decides where in its registers each lane of a vector sits, so that few shuffles are needed."""
