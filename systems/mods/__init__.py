"""Built-in mods. `mods = ["some-name"]` in a scenario loads the module or folder `some_name` here.

A folder's `__init__.py` has its settings and `setup`. The files that begin with an underscore are
not mods, but are shared by several.
"""
