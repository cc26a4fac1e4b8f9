"""The `ralab` command, with the allocators that are registered in this process."""

import os
import signal
import sys
from typing import NoReturn

from ralab import _native
from ralab._registry import create_runner, list_registered_classes


def main() -> NoReturn:
    """Runs the command in `sys.argv`, and exits with its status.

    `fuzz`, `reduce` and a timeout in `bench` start this script again, so it must register the same allocators and
    reach `main` each time.
    """
    # The interpreter's own arguments end with the script, the module or the code.
    prefix = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if prefix[-1:] == sys.argv[:1]:
        prefix[-1] = os.path.abspath(prefix[-1])
    modules = [
        _native,
        sys.modules["__main__"],
        *(sys.modules.get(item.__module__) for item in list_registered_classes()),
    ]
    code_files = [path for module in modules if os.path.isfile(path := getattr(module, "__file__", None) or "")]
    # As in the native program, Ctrl-C ends the process at once. `bench` resumes from its journal.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command_line(create_runner(), sys.executable, prefix, sys.argv[1:], code_files))
