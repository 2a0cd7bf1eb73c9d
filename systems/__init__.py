"""The rules: the seven systems of a tick, the policies and the built-in mods. See `core`."""
