"""The loader: stock parts outside, gathers inside."""
