"""Terminal output and prompts that every command shares."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

_CONTROL_CHARACTER_MAP = dict.fromkeys((*range(32), *range(127, 160)), "�") | {ord("\n"): "\n"}


def sanitise_text(text: object) -> str:
    """Replace the control characters in `text`, which a terminal would interpret."""
    return str(text).translate(_CONTROL_CHARACTER_MAP)


def is_interactive() -> bool:
    """Return whether standard error is a terminal."""
    return sys.stderr.isatty()


def print_message(message: str) -> None:
    """Print `message` on standard error."""
    print(sanitise_text(message), file=sys.stderr, flush=True)


def prompt_for_text(question: str) -> str:
    is_echoed = sys.stdin.isatty() and sys.stderr.isatty()  # the echo of Enter ends the line
    print(sanitise_text(question), end=" " if is_echoed else "\n", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        raise typer.Abort
    return answer.strip()


def prompt_for_lights(instruction: str) -> None:
    """Show `instruction` for manual lamps, and wait for Enter."""
    prompt_for_text(f"{instruction} Then press Enter.")


def print_result(as_json: bool, data: object, text: str) -> None:
    """Print a command's result on standard output: `data` as JSON, or else `text`."""
    print(
        json.dumps(data, indent=2, default=str, allow_nan=False) if as_json else sanitise_text(text)
    )


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Align `rows` in plain columns. No cell is parsed as markup, wrapped or truncated."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a `progress(done, total)` callback: a bar on a terminal, otherwise a line per 10%.

    The bar is indeterminate until the first call.
    """
    if not is_interactive():
        printed_tenths = 0

        def print_tenths(done: int, total: int) -> None:
            nonlocal printed_tenths
            current_tenths = 10 * done // max(total, 1)
            if current_tenths != printed_tenths and current_tenths > 0:
                print_message(f"{label}: {10 * current_tenths}%")
            printed_tenths = current_tenths

        yield print_tenths
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
