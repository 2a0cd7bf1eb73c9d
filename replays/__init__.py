"""The replay format: recording, reading and verifying."""
