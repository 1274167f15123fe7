"""CURVE keys: a folder of ZeroMQ certificates, `NAME.key` and `NAME.key_secret`, one pair named `server`."""

import os
import re
from pathlib import Path

import zmq
from zmq.auth import create_certificates, load_certificate

SERVER = "server"
DEFAULT_CLIENT = "client"


def make_keys(folder: str | Path, client: str = DEFAULT_CLIENT) -> Path:
    """Add a client's pair to `folder`, and the server's if there is none. Returns its secret file."""
    folder = Path(folder).expanduser()
    if not re.fullmatch(r"\w[\w-]*", client) or client == SERVER:
        raise ValueError(f"'{client}' cannot name a client: use letters, digits, _ and -, and not '{SERVER}'")
    if any(folder.glob(f"{client}.key*")):
        raise FileExistsError(
            f"{folder} already has keys for '{client}'; name another client, or delete them"
        )
    umask = os.umask(0o077)  # private from the first byte on
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.glob(f"{SERVER}.key*")):
            create_certificates(folder, SERVER)
        return Path(create_certificates(folder, client)[1])
    finally:
        os.umask(umask)


class KnownClients:
    """The clients whose public keys are in a folder, in the form that ZeroMQ's authenticator asks for."""

    def __init__(self, folder: Path) -> None:
        self._keys = {_load(path)[0] for path in folder.glob("*.key") if path.stem != SERVER}
        if not self._keys:
            raise ValueError(f"{folder} holds no client's public key; add one with `rtrl keys {folder}`")

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._keys


def secure_server(sock: zmq.Socket, folder: str | Path) -> KnownClients:
    folder = Path(folder).expanduser()
    _use_pair(sock, folder / f"{SERVER}.key_secret")
    sock.curve_server = True
    return KnownClients(folder)


def secure_client(sock: zmq.Socket, keys: str | Path) -> None:
    """`keys` is a client's secret file with `server.key` beside it, or the folder of the default client's."""
    path = Path(keys).expanduser()
    secret = path / f"{DEFAULT_CLIENT}.key_secret" if path.is_dir() else path
    _use_pair(sock, secret)
    sock.curve_serverkey = _load(secret.with_name(f"{SERVER}.key"))[0]


def _use_pair(sock: zmq.Socket, path: Path) -> None:
    public, secret = _load(path)
    if secret is None:
        raise ValueError(f"{path} holds no secret key; give the file that ends in .key_secret")
    sock.curve_publickey, sock.curve_secretkey = public, secret


def _load(path: Path) -> tuple[bytes, bytes | None]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no key file {path}; `rtrl keys` makes keys")
    try:
        pair = load_certificate(path)
        if any(key is not None and len(key) != 40 for key in pair):
            raise ValueError
    except (ValueError, IndexError):
        raise ValueError(f"{path} is not a key file from `rtrl keys`") from None
    return pair
