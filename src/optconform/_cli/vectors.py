"""`optconform vectors` and `optconform verify`: check a port in any language, through JSON."""

from __future__ import annotations

import argparse
import shutil
import sys
from typing import Any

from optconform.analysis.verdicts import Extent, Verdicts
from optconform.plugin.options import OPTIONS, add_options
from optconform.ports.arguments import assignments
from optconform.ports.registry import find_rule
from optconform.reference.precision import FORMATS
from optconform.report import document, files, terminal

from .._vectors import reading, verification, writing


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("vectors", help="write test vectors for a port in any language")
    parser.add_argument("--rule", required=True, **OPTIONS["rule"])
    parser.add_argument("--dtype", choices=list(FORMATS), default="float32")
    add_options(parser.add_argument, "", "variant", "seed")
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    parser.set_defaults(run=write)

    parser = commands.add_parser("verify", help="judge the outputs that such a port recorded")
    parser.add_argument("file", metavar="FILE", help="the vectors with outputs; - for stdin")
    parser.add_argument("--rule", metavar="file.py:YourRule", help="for a rule of your own")
    parser.add_argument(
        "--unsupported", choices=["sparse"], help="the port takes no sparse gradients"
    )
    add_options(parser.add_argument, "", "variant", "json")
    parser.set_defaults(run=verify)


def write(options: argparse.Namespace) -> int:
    path = None if options.output == "-" else options.output
    files.reserve([files.Output(path)], [options.rule])
    variants = assignments(options.impl_variant)
    text = writing.vectors(find_rule(options.rule), options.dtype, variants, options.impl_seed)
    if path:
        files.write_whole(path, text)
    else:
        sys.stdout.write(text)
    return 0


def verify(options: argparse.Namespace) -> int:
    blank = document.render(Verdicts([], 0, False, Extent(0, finished=False)))
    source = "/dev/stdin" if options.file == "-" else options.file
    files.reserve([files.Output(options.impl_json, files.json_text(blank))], [source, options.rule])
    rule = find_rule(options.rule) if options.rule else None
    vectors = reading.read(options.file, rule, with_sparse=not options.unsupported)
    command = ["optconform", *sys.argv[1:]]
    report = verification.verify(vectors, assignments(options.impl_variant), command)
    width = shutil.get_terminal_size((130, 0)).columns
    print(terminal.render(report, width, sys.stdout.isatty(), in_full=True))
    if options.impl_json:
        files.write_json(options.impl_json, document.render(report))
    return report.verdict.exit_code
