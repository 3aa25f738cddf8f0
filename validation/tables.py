"""Tables for the pages under validation/results."""


def markdown_table(header, rows):
    """Return the lines of a table, between two empty ones."""
    return ["", *(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), ""]
