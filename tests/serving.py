"""A real `countlens serve` in its own process."""

import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def serving(project, *options, port=0):
    """Yields the server's address and its process."""
    command = [sys.executable, "-m", "countlens", "serve", "--project", project, "--port", port]
    process = subprocess.Popen(map(str, [*command, *options]), stderr=subprocess.PIPE, text=True)
    try:
        said = ""
        while not (address := re.search(r"Serving .* at (http\S+)/ ", said)):
            line = process.stderr.readline()
            assert line, said
            said += line
        yield address[1], process
    finally:
        process.terminate()
        assert "Traceback" not in (rest := process.communicate(timeout=60)[1]), rest
