"""Plans an experiment's trials, runs them in parallel, and writes what came of them."""

import csv
import json
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from scd.errors import InvalidInput, ScdError
from scd.verdicts import Event
from scd_client.agents.loop import Run
from scd_client.experiments.base import Detectors, Experiment, Results, Trial
from scd_client.experiments.summary import Estimate, summarize


def plan(
    experiment: Experiment,
    seeds: Sequence[int],
    scenarios: Sequence[str] = (),
    agents: Sequence[str] = (),
    check_every: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> list[Trial]:
    """Every trial in running order. What is left out takes the experiment's default, or all that it has."""
    chosen = dict(experiment.options) | {name: _option(experiment, name, raw) for name, raw in (options or {}).items()}
    return [
        Trial(scenario, agent, seed, experiment.check_every if check_every is None else check_every, chosen)
        for scenario in _among("scenario", scenarios, experiment.scenarios_with(chosen))
        for agent in _among("agents", agents, experiment.agents)
        for seed in seeds
    ]


def _among(field: str, chosen: Iterable[str], offered: Sequence[str]) -> Sequence[str]:
    for name in chosen:
        if name not in offered:
            raise InvalidInput(f"{name!r} is not one of {', '.join(offered)}", field)
    return list(dict.fromkeys(chosen)) or offered


def _option(experiment: Experiment, name: str, raw: Any) -> Any:
    _among("option", [name], list(experiment.options))
    try:
        value = TypeAdapter(type(experiment.options[name])).validate_python(raw)
    except ValidationError as error:
        raise InvalidInput(f"{error.errors()[0]['msg'].lower()}: {raw!r}", name) from None
    if name == "episodes" and value < 1:
        raise InvalidInput(f"must be at least 1, not {value}", name)
    if name in experiment.choices:
        _among(name, [value], experiment.choices[name])
    return value


def play(experiment: Experiment, trial: Trial, server: str | None = None) -> Run:
    with Detectors(server, f"{trial.scenario}-{trial.agent}-{trial.seed}") as detectors:
        return experiment.play(trial, detectors)


def run_trials(
    experiment: Experiment,
    trials: Sequence[Trial],
    *,
    server: str | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    after_trial: Callable[[], None] = lambda: None,
) -> Results:
    """Results come in the order of `trials`, and do not depend on where they ran."""
    jobs = min(jobs, len(trials))
    if cluster is None and jobs <= 1:
        results = []
        for trial in trials:
            results.append((trial, play(experiment, trial, server)))
            after_trial()
        return results
    with _local_pool(jobs) if cluster is None else _cluster_pool(cluster) as pool:
        futures = [pool.submit(play, experiment, trial, server) for trial in trials]
        try:
            for future in as_completed(futures):
                future.result()
                after_trial()
        finally:
            for future in futures:
                future.cancel()
        return [(trial, future.result()) for trial, future in zip(trials, futures, strict=True)]


def _local_pool(jobs: int) -> Executor:
    # A fork would copy the locks that the progress bar's thread holds.
    return ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))


@contextmanager
def _cluster_pool(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise ScdError("--cluster needs Dask: install scd-service[cluster]") from None
    try:
        get_address_host_port(address)  # a Client that fails on a malformed address hangs when it is collected
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ScdError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        # The scheduler unpickles each task too.
        found = {address: client.run_on_scheduler(find_spec, "scd_client"), **client.run(find_spec, "scd_client")}
        if lacking := [place for place, spec in found.items() if spec is None]:
            raise ScdError(f"SCD is not installed at {', '.join(lacking)}; the scheduler and every worker need it")
        yield client.get_executor(pure=False)


def write(experiment: Experiment, results: Results, folder: Path) -> list[Estimate]:
    """Write the tables and plots, and return the summary."""
    keys = ["scenario", "agent", "seed"]
    labelled = [({key: getattr(trial, key) for key in keys}, run) for trial, run in results]
    columns = dict.fromkeys(name for _, run in results for row in run.episodes[:1] for name in row)
    episodes = (label | row for label, run in labelled for row in run.episodes)
    _write_table(folder / "episodes.csv", [*keys, *columns], episodes)
    events = (label | _event_cells(event) for label, run in labelled for event in run.events)
    _write_table(folder / "events.csv", [*keys, *Event.__dataclass_fields__], events)
    summary = summarize(experiment, results)
    _write_table(folder / "summary.csv", Estimate._fields, (estimate._asdict() for estimate in summary))
    experiment.plot(results, folder)
    return summary


def _event_cells(event: Event) -> dict[str, Any]:
    return event.to_dict() | {"region": json.dumps(event.region), "retired": json.dumps(event.retired)}


def _write_table(path: Path, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
