from hypothesis import settings

# The same examples on every run, and no deadline, since the first example may compile a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
