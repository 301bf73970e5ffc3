"""A job's LightningModule: new, started from earlier weights, or restored to be tested."""

from typing import Any

from illposed.core.errors import UserError, listing
from illposed.core.parts import Part
from illposed.core.saved import MisfitError
from illposed.lab.analysis.differences import spell
from illposed.lab.config.job import Job


def build_data(job: Job) -> Any:
    seed_data(job)
    return job.data.build_to_test(job.evaluates.trained) if job.evaluates else job.data.build()


def seed_data(job: Job) -> None:
    """A plain data module may split with the global random streams, and may do so again at each stage.

    It always meets them in one state, so that every stage, seed and search trial holds out the same items.
    """
    if job.is_plain:
        import pytorch_lightning as pl

        seed = job.resolved()["data"].get("seed")
        pl.seed_everything(seed if type(seed) is int else 0, verbose=False)


def build_module(job: Job, data: Any) -> Any:
    import pytorch_lightning as pl

    from illposed.lab.plain.packages import check_kinds

    pl.seed_everything(job.seed, verbose=False)
    if job.evaluates:
        defaults = {key: type(job.model).model_fields[key].get_default() for key in job.model.training_parts}
        unused = {key: value for key, value in defaults.items() if isinstance(getattr(job.model, key), Part)}
        with job.model_code():
            module = job.model.model_copy(update=unused).restore(job.evaluates.trained, data, job.seed)
    elif job.init_from:
        module = _warm_started(job, data)
    else:
        module = job.model.build(data, job.seed)
    if job.is_plain:
        check_kinds(module, data)
    return module


def _warm_started(job: Job, data: Any) -> Any:
    assert job.init_from
    try:
        return job.model.warm_start(job.init_from.trained, data, job.seed)
    except MisfitError as error:
        theirs = job.init_from.differences(job.resolved()["model"])
        keys = listing(f"{key}={spell(value)}" for key, value in theirs.items() if not _is_node(key, theirs))
        remedy = f"It has {keys}." if theirs else "Its data had another shape, or its class has been edited since."
        raise UserError(f"init_from: the weights of {job.init_from.label} do not fit this model. {remedy}") from error


def _is_node(key: str, values: dict[str, Any]) -> bool:
    """Whether a key has no value of its own, since it stands below a built-in name or above a part's keys."""
    return values[key] is None and any(other.startswith(f"{key}.") or key.startswith(f"{other}.") for other in values)
