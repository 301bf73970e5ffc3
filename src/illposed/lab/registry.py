"""Methods by their registered names. A record's own `_target_` is never imported to use or compare it."""

from importlib.metadata import entry_points
from pathlib import Path

from illposed.core.errors import UserError, listing
from illposed.core.parts import locate
from illposed.core.protocol import Method, Predictor
from illposed.core.saved import read_manifest, refuse_own_code
from illposed.lab.records.run import read_yaml

GROUP = "illposed.methods"


def find_method(name: str) -> Method:
    registered = entry_points(group=GROUP)
    if name not in registered.names:
        raise UserError(
            f"The method {name!r} is not among those installed: {listing(sorted(registered.names))}. "
            f"Install the package that registers it as an entry point in {GROUP}."
        )
    return registered[name].load()


def registered_packages() -> set[str]:
    return {entry.module.partition(".")[0] for entry in entry_points(group=GROUP)}


def load_model(folder: Path) -> Predictor:
    method = find_method(read_manifest(folder)["method"])
    if method.load is None:
        raise UserError(f"The method {method.name} makes no predictions: it declares no way to load its models.")
    refuse_unmarked_own_code(folder)
    return (locate(method.load) if isinstance(method.load, str) else method.load)(folder)


def refuse_unmarked_own_code(folder: Path) -> None:
    """The first release's manifests do not say that a user's class made the model. Their run's config does."""
    manifest, config = read_manifest(folder), folder.with_name("config.yaml")
    ours = {entry.name for entry in entry_points(group=GROUP) if entry.module.startswith("illposed.")}
    if "own_code" not in manifest and manifest["method"] in ours and config.exists():
        target = str(read_yaml(config)["model"]["_target_"])
        refuse_own_code(None if target.startswith("illposed.") else target)
