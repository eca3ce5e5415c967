"""Decoding photos, and running torchvision's transforms once a batch."""
