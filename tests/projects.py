"""What the tests of several stacks share."""

import functools
import http.server
import threading
from contextlib import contextmanager


def edit(project, files, old, new):
    name = next(name for name, text in files.items() if "* 3" in text)
    project.commit({name: files[name].replace(old, new)})
    return project.check(config=False)


@contextmanager
def serving(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
