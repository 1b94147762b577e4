"""A model as one self-contained page, or as its main plot. It needs the `plot` extra."""

from collections.abc import Sequence
from pathlib import Path

from pgfcm.files.output import replacing
from pgfcm.model import Model
from pgfcm.report import page


def write_report(
    model: Model,
    path: Path | str,
    label: str | None = None,
    max_rows: int = 5000,
    show: Sequence[str] = (),
    topics: str | None = None,
) -> None:
    """Write the page to a path that ends in .html, or the plot alone to a .png, .svg or .pdf.

    `label` names a column of known classes, to score the clusters against. `show` names columns outside the fit to
    compare the clusters on, and `topics` a column of texts to describe them by.
    """
    path = Path(path)
    with replacing(path) as draft:
        if path.suffix.lower() == ".html":
            with model.open() as (db, model):
                draft.write_text(
                    page.render(db, model, label, max_rows, [show] if isinstance(show, str) else show, topics),
                    encoding="utf-8",
                )
        else:
            model.plot(max_rows).savefig(draft, dpi=160)
