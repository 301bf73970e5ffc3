"""The few lines that end a run."""

from typing import Any

from illposed.lab.records.run import Point, Run

MOST_METRICS = 40
LATE, NOTABLE = 0.65, 0.002


def show(value: float, unit: str = "") -> str:
    return f"{value:.2f} {unit}" if unit else f"{value:.4g}"


def shown_metrics(result: dict[str, Any]) -> dict[str, str]:
    """Those of the last stage."""
    stage = result["headline"].partition("/")[0]
    keys = {f"{stage}/{name}": declared["unit"] for name, declared in result["declared"].items()}
    return {key: show(result["metrics"][key], unit) for key, unit in keys.items() if key in result["metrics"]}


def headline(run: Run) -> str:
    result = run.result
    return f"{result['headline']} {shown_metrics(result)[result['headline']]}"


def still_improving(points: list[Point], key: str, better: str) -> bool | None:
    """Whether training ended at its best, and 0.2 % past its first two thirds. None if too few points tell."""
    values = [point[key] * (1 if better == "higher" else -1) for point in points if key in point]
    if len(values) < 4:
        return None
    margin = NOTABLE * abs(values[-1])
    return max(values[: int(len(values) * LATE)]) + margin < values[-1] >= max(values) - margin


def verdict(run: Run) -> str | None:
    result = run.result
    if not result["steps"]:
        return None
    name = result["headline"].partition("/")[2]
    improving = still_improving(run.curves(), f"val/{name}", result["declared"][name]["better"])
    if improving is None:
        return "There was too little validation to tell whether the model was still improving."
    if not improving:
        return "Validation had stopped improving."
    return f"Validation was still improving: trainer.max_steps={3 * result['steps']} may do better."


def summary(run: Run, computed: bool, predict_arguments: str | None) -> str:
    result = run.result
    seconds = result["seconds"]
    trained = f"{result['steps']:,} steps in {seconds['fit']:.1f} s, " if result["steps"] else ""
    state = "finished" if computed else "was already finished"
    lines = [f"Run {run.id} {state}: {trained}tested in {seconds['test']:.1f} s."]
    lines += [] if computed else result["notes"]
    metrics = shown_metrics(result)
    lines += [f"  {key:<{max(map(len, metrics))}}  {value}" for key, value in list(metrics.items())[:MOST_METRICS]]
    lines += ["  and more, in result.json"] * (len(metrics) > MOST_METRICS)
    lines += filter(None, [verdict(run)])
    next_command = f"predict {run.id} {predict_arguments}" if predict_arguments else f"report {run.id} -o report.html"
    return "\n".join([*lines, f"Next: illposed {next_command}"])
