"""Bytes from local and remote files, and the disk cache in front of the remote ones."""
