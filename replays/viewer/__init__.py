"""The arcade front-end: the window, and pictures and films that are drawn by the same code.

Only `window` imports arcade at the top, since `graphics` must first choose how OpenGL starts.
"""
