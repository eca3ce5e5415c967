"""Functions for :func:`toys.map` that turn tokens, labels and numbers into a model's inputs."""

from toys.transforms.arrays import Clip, OneHot
from toys.transforms.standardize import Standardize
from toys.transforms.vocab import Vocab

__all__ = ["Clip", "OneHot", "Standardize", "Vocab"]
