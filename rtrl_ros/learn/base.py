"""The fixed policy that a run learns a correction to. The run's folder keeps a copy, or names it."""

import filecmp
import os
import re
import shutil
from pathlib import Path

import gymnasium

from rtrl_ros.learn.folder import BASE_FILE, BASE_FOLDER, Manifest, RunFolder
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.policies.policy import Policy


def names_code(reference: str) -> bool:
    return not _path(reference).exists() and bool(re.fullmatch(r"([\w.]+|.+\.py):[A-Za-z_][\w.]*", reference))


def base_name(reference: str) -> str:
    """How the manifest names the policy of `--base`."""
    if _path(reference).exists():
        return BASE_FOLDER if _path(reference).is_dir() else BASE_FILE
    if reference == "random":
        raise ValueError("--base random has nothing to correct: leave it out")
    return reference


def keep_base(reference: str, folder: RunFolder) -> None:
    """So that it stays fixed, whatever becomes of the original."""
    if _path(reference).is_dir():
        RunFolder(reference).copy_policy(RunFolder(folder.path / BASE_FOLDER))
    elif _path(reference).exists():
        shutil.copyfile(_path(reference), folder.path / BASE_FILE)


def is_kept_base(reference: str, folder: RunFolder, manifest: Manifest) -> bool:
    if base_name(reference) != manifest.base:
        return False
    given, kept = _path(reference), folder.path / manifest.base
    if manifest.base == BASE_FOLDER:
        pairs = zip(RunFolder(given).weight_files(), RunFolder(kept).weight_files(), strict=False)
        return any(filecmp.cmp(*pair, shallow=False) for pair in pairs)
    return manifest.base != BASE_FILE or filecmp.cmp(given, kept, shallow=False)


def load_base(folder: RunFolder, manifest: Manifest, env: gymnasium.Env) -> Policy | None:
    if manifest.base is None:
        return None
    if manifest.base in (BASE_FOLDER, BASE_FILE):
        return load_policy(folder.path / manifest.base, env)
    if manifest.base == "agent" and manifest.resolved:  # a folder never chooses what code is loaded
        agent = manifest.resolved.config.get("agent")
        if agent != getattr(getattr(env.unwrapped, "config", None), "agent", None):
            raise ValueError(
                f"{folder.path} corrects the agent {agent}: if you trust it, give --set agent={agent}"
            )
    return load_policy(manifest.base, env)


def _path(reference: str) -> Path:
    return Path(os.path.expanduser(reference))
