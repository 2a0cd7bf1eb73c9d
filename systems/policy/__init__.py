"""How agents choose: the `Policy` interface, the system that calls it, and the built-in ones."""
