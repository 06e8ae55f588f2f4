"""A search of settings with Optuna, around the best of a task's own candidates."""

from collections.abc import Callable, Iterator
from typing import Any

from pyg_gnn.errors import InputError
from pyg_gnn.progress import progress
from pyg_gnn.runs.task import Prepared, Trial
from pyg_gnn.training.checkpoint import History

_STAGES, _SAFE_STAGES = 10, 4  # of a trial; a schedule's first epochs say little of its last
_RANDOM_TRIALS = 5

Fit = Callable[[str, Any, Callable[[dict[str, float]], bool]], Trial]


def import_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise InputError(
            '--trials needs Optuna. In the clone, run: pip install ".[tune]"'
        ) from None
    return optuna


def search(prepared: Prepared, first: Trial, fit: Fit) -> Iterator[tuple[dict[str, Any], Trial]]:
    """Each trial with its row for the report, `first` among them. What the user has set stays.

    It is seeded, so after a kill it asks for the same trials again, and finds their checkpoints.
    """
    optuna, asked, base = import_optuna(), prepared.config, first.config
    fields = type(asked).model_fields
    space = {
        name: _distribution(optuna, values, getattr(base, name))
        for name, values in prepared.search_space(base).items()
        if getattr(asked, name) == fields[name].default
    }
    if not space:
        raise InputError(
            "--trials has nothing to search, as each setting is given. Leave some out."
        )
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=asked.seed, n_startup_trials=_RANDOM_TRIALS),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=_SAFE_STAGES),
        )
        study.enqueue_trial({name: getattr(base, name) for name in space})
        for number in progress(range(asked.trials), description="Trials"):
            watcher = _Watcher(study.ask(space), base.epochs)
            settings = watcher.trial.params
            trial = fit(f"trial-{number}", base.replace(**settings), watcher) if number else first
            pruned = watcher.replay(trial.history) and bool(number)
            study.tell(watcher.trial, max(trial.quality, -1e30))
            row = {"trial": number, **settings, "epochs": len(trial.history), "pruned": pruned}
            yield row | {"quality": trial.quality}, trial
    finally:
        optuna.logging.set_verbosity(verbosity)


class _Watcher:
    """A callback that stops a trial which is behind the median of the earlier ones."""

    def __init__(self, trial: Any, epochs: int) -> None:
        self.trial, self.epochs, self.stages = trial, epochs, set[int]()

    def __call__(self, row: dict[str, float]) -> bool:
        if (stage := int(_STAGES * row["epoch"] / self.epochs)) in self.stages:
            return False
        self.stages.add(stage)
        self.trial.report(row["quality"], stage)
        return stage < _STAGES and bool(self.trial.should_prune())

    def replay(self, history: History) -> bool:
        """Report the epochs that came from a checkpoint. Returns whether it was pruned."""
        for row in history:
            self(row)
        return len(history) < self.epochs and bool(self.trial.should_prune())


def _distribution(optuna: Any, values: Any, usual: Any) -> Any:
    """It holds the `usual` value too."""
    if isinstance(values, list):
        return optuna.distributions.CategoricalDistribution(list(dict.fromkeys([usual, *values])))
    low, high = min(values[0], usual), max(values[1], usual)
    return optuna.distributions.FloatDistribution(low, high, log=low > 0)
