"""`tether.py FOLDER COMMAND...` runs a command at low priority, for no longer than its own standard input stays open.

The proxy holds the other end, and the system closes that however the proxy dies. It is run as a script, in a process
group of its own.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading

NICENESS = 10


def _end_with_the_proxy(child: subprocess.Popen[bytes], folder: str, ending: "threading.Lock") -> None:
    os.read(sys.stdin.fileno(), 1)
    ending.acquire()
    child.kill()
    shutil.rmtree(folder, ignore_errors=True)  # it holds users' text
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    os.nice(NICENESS)
    os.umask(0o077)
    ending = threading.Lock()
    child = subprocess.Popen(sys.argv[2:], stdin=subprocess.DEVNULL)
    threading.Thread(target=_end_with_the_proxy, args=(child, sys.argv[1], ending), daemon=True).start()
    status = child.wait()
    with ending:
        sys.exit(status)
