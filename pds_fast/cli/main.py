"""Runs a subcommand, and converts its errors to one-line messages and an exit status."""

import io
import json
import os
import signal
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from pds_fast.cli.arguments import build_parser, format_option
from pds_fast.exceptions import OptionMessage
from pds_fast.utils.optional_imports import import_optional


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, or else with `sys.argv`, and return the exit status."""
    arguments = build_parser().parse_args(argv)
    report = partial(print_diagnostic, parser=arguments.subparser)
    if arguments.threads is not None:
        os.environ["PDS_FAST_THREADS"] = str(arguments.threads)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # SystemExit unwinds the stack, which removes any partly written output file.
    previous_handler = signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        import_optional("pyarrow", "cli")
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: report("warning", message)
            result = import_module(f"{__package__}.{arguments.command}").run_command(arguments)
        if result is not None:
            print(json.dumps(result.json_fields, default=str) if arguments.json else result.text)
        sys.stdout.flush()
    except BrokenPipeError:  # The consumer, such as head, closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        report("error", "interrupted")
        return 128 + signal.SIGINT
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if isinstance(error, OSError) and error.filename:
            report("error", f"{error.filename}: {error.strerror}")
        else:
            report("error", error if str(error) else "out of memory")
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def _exit_on_signal(signal_number: int, _: object) -> None:
    raise SystemExit(128 + signal_number)


def print_diagnostic(severity: str, message: object, parser: ArgumentParser) -> None:
    """Print `message` on one line of standard error, with its options as flags of `parser`."""
    if isinstance(message, OptionMessage):
        message = message.format_message(partial(format_option, parser=parser))
    print(f"pds-fast: {severity}:", *str(message).splitlines(), file=sys.stderr)
