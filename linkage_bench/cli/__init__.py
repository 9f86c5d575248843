"""The `linkage-bench` command. Each subcommand imports what it needs when it runs, so a plain install has the demo."""

import atexit
import gc

import typer

from linkage_bench.cli import demo, privacy, quality, reid, scale, search
from plumbing.streams import write_any_text
from protocol.errors import PivotlinkError

_BENCH_EXTRA = {"faiss", "matplotlib", "scipy", "sklearn"}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo.demo)
app.command()(quality.people)
app.command()(quality.exports)
app.command()(quality.workload)
app.command()(quality.score)
app.command()(quality.rehearsal)
app.command()(quality.harder)
app.command()(quality.encode_speed)
app.command()(search.search)
app.command()(search.speed)
app.command()(search.paper)
app.command()(scale.lsh)
app.command()(scale.end_to_end)
app.command()(scale.peers)
app.command()(scale.top_up)
app.command()(scale.owners)
app.command()(scale.load)
app.command()(reid.mask)
app.command()(reid.synthesize)
app.add_typer(reid.app, name="reid")
app.command()(privacy.privacy)
app.command(hidden=True)(demo.demo_inviter)
app.command(hidden=True)(demo.demo_joiner)


@app.callback()
def _about() -> None:
    """Pivotlink's demo, data generators and benchmarks."""


def main() -> None:
    """Run the command, and turn a failure that its user can mend into one line."""
    # Numba makes many objects. Scanning them during its import, and again at exit, can take longer than a search.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    write_any_text()
    try:
        app()
    except PivotlinkError as error:
        # Files are read as an owner's are. The owner's package is loaded only now, or it would slow a timed search.
        from data_owner.messages.catalogue import COMMAND_LINE

        raise SystemExit(f"Error: {error} {COMMAND_LINE.advice(error.code, error.facts)}".rstrip()) from None
    except OSError as error:
        raise SystemExit(f"Error: {error}") from None
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _BENCH_EXTRA:
            raise
        raise SystemExit(
            f'Error: this command needs {error.name}. In the checkout, run: pip install ".[bench]"'
        ) from None
