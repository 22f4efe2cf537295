"""Common mistakes, each as the few lines by which it departs from a rule.

A mistake is mixed into a rule of a kind in `of`. Its docstring is what users read.
"""

from . import adam, averages, descendants, iterates, options, penalties, repeats, signs, tensors  # noqa: F401
from .base import MISTAKES, Mistake

__all__ = ["MISTAKES", "Mistake"]
