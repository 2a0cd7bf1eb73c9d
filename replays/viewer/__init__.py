"""The arcade front-end."""
