"""Evaluating rows once, into packed columns in memory or in a folder."""
