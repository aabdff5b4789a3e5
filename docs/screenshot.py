"""Takes the README's picture of the console from a running service. Needs the `dev` extra and Chromium."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import click
from playwright.sync_api import sync_playwright


@click.command(help=__doc__)
@click.argument("url", default="http://127.0.0.1:8400")
@click.option("--example", help="An example's title. Unset: the first.")
@click.option("--dark", is_flag=True)
@click.option("--out", type=Path, default=Path(__file__).with_name("console.png"))
@click.option("--chromium", default=shutil.which("chromium"), required=True, help="The browser's path.")
def screenshot(url: str, example: str | None, dark: bool, out: Path, chromium: str) -> None:
    only_the_service = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {urlsplit(url).hostname}"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=[only_the_service]).new_page(
            viewport={"width": 1200, "height": 600},
            device_scale_factor=1.5,
            color_scheme="dark" if dark else "light",
        )
        page.set_default_timeout(120_000)
        page.goto(url)
        if key := os.environ.get("GROUNDWIRE_API_KEY"):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
        page.get_by_label("Example").select_option(**({"label": example} if example else {"value": "0"}))
        page.get_by_role("button", name="Stream").click()
        click.echo(page.wait_for_selector("#status:not(.streaming)").inner_text())
        page.screenshot(path=out, full_page=True)


if __name__ == "__main__":
    screenshot()
