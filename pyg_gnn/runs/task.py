"""What a task tells `runs` about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from markupsafe import Markup
from torch.nn import Module

from pyg_gnn.data.examples import Examples
from pyg_gnn.data.splits import Split
from pyg_gnn.data_check import DataCheck
from pyg_gnn.runs.config import RunConfig
from pyg_gnn.runs.files import Saved
from pyg_gnn.runs.model import Scores, TrainedModel
from pyg_gnn.runs.weekly import load_what_fits
from pyg_gnn.training.checkpoint import History
from pyg_gnn.training.objective import Metrics, Objective


class Setup(NamedTuple):
    """What `fit` is given."""

    network: Module
    train: Any
    validation: Any  # None if there is nothing to watch
    objective: Objective


@dataclass(frozen=True)
class Trial:
    config: Any
    network: Any
    history: History
    batch_seconds: float
    validation: Metrics  # of the epoch that was kept; empty if nothing was watched
    quality: float


class Findings(NamedTuple):
    """A task's own part of the report."""

    title: str
    lead: str = ""
    charts: Sequence[Markup] = ()
    baselines: Mapping[str, Metrics] = {}  # shown beside the model's results


class Prepared(ABC):
    """Examples that are split and encoded. Any number of fits can share them.

    Whatever is fitted here, such as a vocabulary, must not look at the held-out examples.
    """

    scores_training = True  # whether the training examples are scored too, if any are held out

    def __init__(self, config: Any, examples: Examples, split: Split) -> None:
        self.config, self.examples, self.split = config, examples, split
        self.check = DataCheck()  # what there is to say beyond what reading and splitting found

    def candidates(self) -> dict[str, Any]:
        """The configs among which validation is to choose, by name, with nothing left open."""
        return {"model": self.config}

    @abstractmethod
    def setup(self, config: Any) -> Setup:
        """An untrained network for one of the candidates, and its batches. torch is seeded."""

    @abstractmethod
    def model(self, *trials: Trial) -> TrainedModel:
        """The network of the trials that were selected, with all that it needs for other data."""

    def further_candidates(self, trials: dict[str, Trial]) -> dict[str, Any]:
        """Those that are worth trying after these `trials`. It is asked until it has no new one."""
        return {}

    def search_space(self, config: Any) -> dict[str, Any]:
        """What `trials` vary around the best candidate: a list of values, or a pair of bounds."""
        return {"lr": (config.lr / 5, config.lr * 5)} if config.lr else {}

    def affords(self, config: Any, default: Trial) -> bool:
        """Whether a trial may have the sizes of `config`, given what the `default` cost."""
        return True

    def carry_over(self, network: Module, config: Any) -> None:
        """Give a new `network` what `examples.earlier` has learned."""
        load_what_fits(network, self.examples.earlier.network.state_dict())

    def select(self, ranked: list[Trial]) -> list[Trial]:
        """The trials that make the model, of all of them with the best first."""
        return ranked[:1]

    def score(self, model: Any, part: str) -> Scores:
        return model.score(self.examples, self.split.rows(part))

    def findings(self, model: Any, scores: dict[str, Scores], part: str) -> Findings:
        """`part` is the last of those that were scored, and the one to draw."""
        return Findings(self.examples.noun.title())


@dataclass(frozen=True, kw_only=True)
class Task:
    """
    Attributes:
        name: That of its command, of its presets' folder, and in its runs.
        inputs: The settings that say where the data is. In Python, each may be the data itself.
        read: From a config and the `inputs` by name to the examples.
        named_data: Values of `data` that are no path, and what each is. The first is the default.
        settings_of: The settings that some `inputs` bring with them.
        inherited: The settings that a run takes from the one that it starts from.
        read_after: As `read`, with that earlier model first, if it reads in a way of its own.
        headline: The metric that makes a leak likely if it is all but perfect.
        migrations: The first turns a run of format 1 into one of format 2, and so on.
    """

    name: str
    config: type[RunConfig]
    inputs: Sequence[str]
    read: Callable[..., Examples]
    prepare: type[Prepared]
    model: type[TrainedModel]
    named_data: Mapping[str, str] = field(default_factory=dict)
    settings_of: Callable[[dict[str, Any]], dict[str, Any]] = lambda inputs: {}
    inherited: Sequence[str] = ()
    read_after: Callable[..., Examples] | None = None
    headline: str = ""
    migrations: Sequence[Callable[[Saved], Saved]] = ()

    @property
    def format(self) -> int:
        return len(self.migrations) + 1
