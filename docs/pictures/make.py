"""Make the README's pictures from a real review of the demo's sample. Needs Chromium: `make pictures`."""

import io
import os
import pty
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import msgspec
from PIL import Image
from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from demur.cli.demo import open_sample

COLUMNS = 96
# Black, red, green, yellow, blue, magenta, cyan and white.
COLOURS = [tuple(bytes.fromhex(each)) for each in "11151a ee7465 43b896 e6b548 6f9ff0 a596ea 6cc5d9 e4e8ed".split()]  # noqa: SIM905
WINDOW = """<body style="color: {foreground}; background: {background}">
<pre style="display: inline-block; padding: 18px 22px; font: 14px/1.6 'DejaVu Sans Mono', monospace">{code}</pre>"""


def on_a_terminal(command: str, folder: Path) -> str:
    """The prompt, and what the command leaves on the screen. Its progress, on standard error, would be gone."""
    screen, terminal = pty.openpty()
    env = os.environ | {"COLUMNS": str(COLUMNS), "NO_COLOR": ""}
    printed = b""
    with subprocess.Popen(command.split(), cwd=folder, env=env, stdout=terminal, stderr=subprocess.DEVNULL):
        os.close(terminal)
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                printed += chunk
    return f"$ {command}\n" + printed.decode().replace("\r\n", "\n")


def as_html(printed: str) -> str:
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text.from_ansi(printed.strip()))
    return console.export_html(
        theme=TerminalTheme(COLOURS[0], COLOURS[-1], COLOURS), code_format=WINDOW, inline_styles=True
    )


def save(name: str, screenshot: bytes) -> None:
    image = Image.open(io.BytesIO(screenshot)).convert("RGB")
    image.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1).save(Path(__file__).with_name(name), optimize=True)


def main() -> None:
    with open_sample() as sample:
        scene, folder = next(scene for scene in sample.scenes if scene.findings), sample.repository.root
        sample.commit(scene)
        sample.findings.write_bytes(msgspec.json.encode(scene.findings))
        printed = on_a_terminal("demur review", folder)
        if "1 bug reproduced" not in printed:
            raise SystemExit(f"The review did not end as the demo's does:\n{printed}")
        report = subprocess.check_output(["demur", "show", "--format", "html"], cwd=folder).decode()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text", "--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1100, "height": 900}, device_scale_factor=1.5, offline=True)
        page.set_content(as_html(printed))
        save("terminal.png", page.locator("pre").screenshot())
        page.set_content(report)
        bottom = page.evaluate("document.querySelector('article').getBoundingClientRect().bottom")
        save("report.png", page.screenshot(full_page=True, clip={"x": 0, "y": 16, "width": 1100, "height": bottom + 8}))


if __name__ == "__main__":
    main()
