"""The reference interpreter. It runs the IR at any stage, and its results define what is right."""

from .launch import run

__all__ = ["run"]
