"""`rtrl export`."""

import argparse

from rtrl_ros.cli.bags import add_bag_argument, add_task_option, counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_argument(parser)
    add_task_option(parser)
    parser.add_argument(
        "--id",
        metavar="[NAMESPACE/]NAME-vN",
        help="of the new dataset, which goes to MINARI_DATASETS_PATH (default: rtrl/<the bag's name>-v0)",
    )


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.record import episodes
    from rtrl_ros.record.export.minari import PIECE_BYTES, default_id, write_dataset

    dataset_id = args.id or default_id(args.bag)
    pieces = episodes(args.bag, args.task, max_bytes=PIECE_BYTES)
    dataset = write_dataset(counted(pieces, "episodes"), dataset_id, args.bag)
    folder = dataset.storage.data_path.parent
    print(f"{dataset.total_episodes} episodes, {dataset.total_steps} steps in {folder}")
    print(f'minari.load_dataset("{dataset_id}")')
