"""One module per area. Each function marked `@case` yields `Figure`s."""
