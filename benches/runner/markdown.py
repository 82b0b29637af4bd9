"""Figures and tables as the docs show them."""


def figure(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.3g}" if value >= 10 else f"{value:.2g}"


def table(heads: list[str], rows: list[list[str]]) -> None:
    """Print a table whose first column is text."""
    if rows:
        lines = [heads, ["---"] + ["--:"] * (len(heads) - 1), *rows]
        print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n", flush=True)
