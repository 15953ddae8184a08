"""A real nginx, which runs an example's own configuration."""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.conftest import lacking

EXAMPLES = Path(__file__).parents[2] / "examples"
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")  # which Debian leaves off a user's PATH


@contextmanager
def running_nginx(example, replicas):
    if not NGINX:
        lacking("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    text = (EXAMPLES / example).read_text()
    for old, new in zip([8080, 8081, 8082], [port, *(replica.port for replica in replicas)], strict=True):
        text = text.replace(f"127.0.0.1:{old}", f"127.0.0.1:{new}")
    with tempfile.TemporaryDirectory() as name:
        prefix = Path(name)
        prefix.chmod(0o755)  # started by root, nginx's workers are `nobody`, who cannot enter pytest's folders
        (prefix / "nginx.conf").write_text(text)
        with subprocess.Popen([NGINX, "-p", prefix, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                while not (prefix / "nginx.pid").exists():  # written once it listens
                    assert nginx.poll() is None, "nginx did not start"
                    time.sleep(0.01)
                yield f"http://127.0.0.1:{port}"
            finally:
                nginx.terminate()
