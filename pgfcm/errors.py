"""The exception for everything that the user can put right."""

import importlib.util


class Error(Exception):
    """A failure outside the database. Those inside it are psycopg's own exceptions."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint
        if hint:
            self.add_note(hint)


class FitWarning(UserWarning):
    """A WARNING from the database, such as a fit that did not converge."""


def require_plot_extra() -> None:
    if not all(map(importlib.util.find_spec, ("matplotlib", "jinja2"))):
        raise Error("plots and reports need the `plot` extra", "Run: pip install matplotlib jinja2")
