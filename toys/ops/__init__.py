"""The operations, each beside its node. They take any dataset, give a node, and pass hints on."""
