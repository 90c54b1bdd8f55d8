"""Running a command that needs no database, in this process."""

from argparse import ArgumentParser


def run_command(module, *arguments):
    parser = ArgumentParser()
    module.add_arguments(parser)
    return module.run(parser.parse_args(map(str, arguments)))
