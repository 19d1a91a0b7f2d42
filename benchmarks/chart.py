"""Draws the first table of docs/performance.md as docs/performance.svg."""

from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, LABELS, ROW, BAR, TOP = 760, 215, 40, 14, 34
LONGEST = 360  # the slower of a pair of bars
OURS, THEIRS, INK = "#0b6bcb", "#a3adb8", "#1c2126"


def first_table(page: str) -> list[list[str]]:
    """Its heading and its rows, as cells without emphasis."""
    block = next(block for block in page.split("\n\n") if block.startswith("| model"))
    heading, _, *rows = block.replace("*", "").splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in (heading, *rows)]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw_model(y: int, engines: list[str], row: list[str]) -> list[str]:
    """Thaw's time above that of the fastest other engine, each model to a scale of its own."""
    times = [
        (float(cell), cell, name) for name, cell in zip(engines, row[1:], strict=False) if cell[:1].isdigit()
    ]
    ours, theirs = times[0], min(times[1:])
    shapes = [text(LABELS - 10, y + BAR + 5, row[0], 'text-anchor="end"')]
    for top, (time, cell, name), colour in [(y, ours, OURS), (y + BAR + 1, theirs, THEIRS)]:
        length = LONGEST * time / max(ours[0], theirs[0])
        shapes.append(f'<rect x="{LABELS}" y="{top}" width="{length:.0f}" height="{BAR}" fill="{colour}"/>')
        shapes.append(text(LABELS + length + 6, top + BAR - 3, f"{name} {cell} ms", 'font-size="12"'))
    return shapes


def main() -> None:
    heading, *rows = first_table((DOCS / "performance.md").read_text(encoding="utf-8"))
    height = TOP + ROW * len(rows)
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        f' font-family="sans-serif" font-size="13" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LABELS, 20, "Latency beside the fastest other engine; shorter is better", 'font-weight="bold"'),
    ]
    for i, row in enumerate(rows):
        shapes += draw_model(TOP + ROW * i, heading[1:-1], row)
    (DOCS / "performance.svg").write_text("\n".join([*shapes, "</svg>\n"]), encoding="utf-8")


if __name__ == "__main__":
    main()
