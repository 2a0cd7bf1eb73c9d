"""The command line. Each other module here adds its commands to `common.app`.

A command imports what it needs inside its function, so that `--help` stays quick.
"""

import importlib
import io
import pkgutil
import sys
from contextlib import nullcontext

from ..engine.errors import TerrariumError
from .common import app, say, stdout_kept_for_json

ORDER = "run view render info verify export fork new check list schema train eval sweep bench"
INTERRUPTED = 130  # what a shell reports after Ctrl-C


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a console that is not UTF-8
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f".{module.name}", __name__)
    app.registered_commands.sort(key=lambda command: ORDER.split().index(command.name or ""))
    try:
        with stdout_kept_for_json() if "--json" in sys.argv else nullcontext():
            app(prog_name="terrarium")
    except TerrariumError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"Error: {error.filename or 'a file'}: {error.strerror or error}.")
        sys.exit(1)
    except MemoryError:
        say("Error: out of memory. Use a smaller world, or fewer agents or worlds.")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
