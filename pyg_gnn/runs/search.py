"""A search of settings with Optuna, around the best of a task's own candidates."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from pyg_gnn.errors import InputError
from pyg_gnn.progress import progress
from pyg_gnn.runs.task import Prepared, Trial

_STAGES, _SAFE_STAGES = 10, 4  # of a trial; a schedule's first epochs say little of its last
_LAST_STAGE = 15  # Patience would let a slow learner take many times the default's epochs.
_RANDOM_TRIALS = 5

Watcher = Callable[[dict[str, float]], bool]
Fit = Callable[[str, Any, Watcher], Trial]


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
        name: values
        for name, values in prepared.search_space(base).items()
        if getattr(asked, name) == fields[name].default
    }
    if not space:
        raise InputError(
            "--trials has nothing to search, as each setting is given. Leave some out."
        )
    # Sizes cost time together, so they are drawn together: by their place in this list.
    sizes = _affordable_sizes(prepared, first, space)
    distributions = {
        name: _between(optuna, bounds, getattr(base, name))
        for name, bounds in space.items()
        if name not in sizes[0]
    }
    usual = {name: getattr(base, name) for name in distributions} | {"size": 0}
    distributions["size"] = optuna.distributions.CategoricalDistribution(range(len(sizes)))
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=asked.seed, n_startup_trials=_RANDOM_TRIALS),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=_SAFE_STAGES),
        )
        study.enqueue_trial(usual)
        for number in progress(range(asked.trials), description="Trials"):
            pruner = _Pruner(study.ask(distributions), first)
            drawn = pruner.trial.params | sizes[pruner.trial.params["size"]]
            settings = {name: drawn[name] for name in space}
            trial = fit(f"trial-{number}", base.replace(**settings), pruner) if number else first
            for epoch in trial.history:  # It has not watched the default, nor any on other ranks.
                pruner(epoch)
            study.tell(pruner.trial, max(trial.quality, -1e30))
            row = {"trial": number, **settings, "epochs": len(trial.history)}
            yield row | {"pruned": pruner.pruned and number > 0, "quality": trial.quality}, trial
    finally:
        optuna.logging.set_verbosity(verbosity)


class _Pruner:
    """A callback that stops a trial which is behind the median of the earlier ones, or overdue.

    A stage is a tenth of the epochs that the default ran, which patience may have cut short.
    """

    def __init__(self, trial: Any, default: Trial) -> None:
        self.trial, self.stages, self.pruned = trial, set[int](), False
        self.most_epochs, patience = default.config.epochs, default.config.patience
        # A default that diverged ran too few epochs to go by.
        fewest = min(patience or self.most_epochs, self.most_epochs)
        self.usual_epochs = max(len(default.history), fewest)

    def __call__(self, row: dict[str, float]) -> bool:
        if (stage := int(_STAGES * row["epoch"] / self.usual_epochs)) not in self.stages:
            self.stages.add(stage)
            self.trial.report(row["quality"], stage)
            if row["epoch"] < self.most_epochs:
                self.pruned |= stage >= _LAST_STAGE or bool(self.trial.should_prune())
        return self.pruned


def _affordable_sizes(
    prepared: Prepared, first: Trial, space: dict[str, Any]
) -> list[dict[str, Any]]:
    """Combinations of the settings that have a list of values. The default's own comes first."""
    choices = {
        name: dict.fromkeys([getattr(first.config, name), *values])
        for name, values in space.items()
        if isinstance(values, list)
    }
    own, *others = (
        dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())
    )
    return [
        own,
        *(size for size in others if prepared.affords(first.config.replace(**size), first)),
    ]


def _between(optuna: Any, bounds: tuple[float, float], usual: float) -> Any:
    """It holds the `usual` value too."""
    low, high = min(bounds[0], usual), max(bounds[1], usual)
    return optuna.distributions.FloatDistribution(low, high, log=low > 0)
