"""`rtrl keys`: make the CURVE keys of a server and a client."""

import argparse
import shlex


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="where to keep them; keys in it are never replaced")
    parser.add_argument("--client", default="client", metavar="NAME", help="to add another client's keys")


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.remote.keys import SERVER, make_keys

    secret = make_keys(args.folder, args.client)
    print(
        f"Serve with:\n"
        f"  rtrl serve TASK --address tcp://0.0.0.0:5555 --keys {shlex.quote(args.folder)}\n"
        f"Copy {secret} and {secret.with_name(f'{SERVER}.key')} into one folder on the agent's host, then:\n"
        f"  rtrl_ros.connect('tcp://ROBOT:5555', keys={str(secret)!r})"
    )
