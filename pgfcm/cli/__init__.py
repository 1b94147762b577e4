"""The command line. Modules that load a file or plotting library are imported only by the commands that use them."""

import signal
import sys
import warnings
from typing import Annotated

import psycopg
import typer

import pgfcm
from pgfcm.cli import admin, demo, models, run, terminal

EXAMPLES = """\b
Examples:
  pgfcm demo
  pgfcm run customers.csv -k 4 -o clusters.csv --report clusters.html
  pgfcm install -d postgresql://localhost/shop
  pgfcm run customers -k 4 -d postgresql://localhost/shop

`pgfcm COMMAND --help` has each command's options and examples.
"""

app = typer.Typer(
    name="pgfcm",
    epilog=EXAMPLES,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
for command in (
    demo.demo,
    run.run,
    models.predict,
    models.report,
    models.models,
    models.stream,
    admin.install,
    admin.upgrade,
    admin.uninstall,
    admin.status,
):
    app.command()(command)
app.command("name")(models.name_clusters)
app.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})(admin.psql)
app.add_typer(admin.server, name="server")


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Fuzzy c-means, K-means and mixture models that run inside PostgreSQL."""
    if version:
        print(f"pgfcm {pgfcm.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def execute(arguments: list[str]) -> int:
    """Run one command and return its exit status. A user's mistake is a message, never a traceback."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pgfcm.FitWarning)  # the terminal shows them as they arrive
            status = app(arguments, prog_name="pgfcm", standalone_mode=False) or 0
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        terminal.fail(error.format_message(), hint=f"See `{context.command_path if context else 'pgfcm'} --help`.")
        return 2
    except pgfcm.Error as error:
        terminal.fail(str(error), hint=error.hint)
        return 1
    except psycopg.Error as error:
        terminal.fail(error.diag.message_primary or str(error), error.diag.message_detail, error.diag.message_hint)
        return 1
    except OSError as error:
        terminal.fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except typer.Abort:
        status = 130
    if status == 130:
        terminal.say("Cancelled.")
    return int(status)


def main() -> None:
    # On KeyboardInterrupt psycopg cancels the running query on the server; let `kill` and `timeout` do the same.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    sys.exit(execute(sys.argv[1:]))
