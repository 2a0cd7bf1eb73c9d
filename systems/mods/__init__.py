"""Built-in mods. `mods = ["some-name"]` in a scenario loads `some_name.py` from here."""
