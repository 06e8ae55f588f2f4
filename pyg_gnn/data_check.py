"""What was understood of a user's data. Every task tells it before it trains or scores."""

import logging
import threading
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

# Notes are logged as INFO and what needs attention as WARNING. The commands print both.
log = logging.getLogger(__name__)

NOTABLE_SHARE = 0.02  # leaving out more of the data than this needs attention


@dataclass
class DataCheck:
    """It holds no file names, because it is cached by the files' content.

    Attributes:
        notes: Plain facts by label: the columns' roles, periods, classes and counts.
        attention: Sentences about whatever may make a result mean something else than expected.
    """

    notes: dict[str, Any] = field(default_factory=dict)
    attention: list[str] = field(default_factory=list)

    def __or__(self, other: "DataCheck") -> "DataCheck":
        return DataCheck(self.notes | other.notes, self.attention + other.attention)

    def count(self, label: str, number: Any, *, of: int = 0, meaning: str = "") -> None:
        """Note a number above zero. A notable share `of` a whole gets attention, with `meaning`."""
        if number > 0:
            self.notes[label] = int(number)
            if of and number > NOTABLE_SHARE * of:
                share = f"{number:,} of {of:,} ({number / of:.0%})"
                self.attention.append(f"{label[0].upper()}{label[1:]}: {share}. {meaning}".strip())

    def doubt(self, name: str, held_out: float | None) -> None:
        """After training: a held-out result that is all but perfect usually comes from a leak."""
        if held_out is not None and held_out > 0.995:
            self.alert(
                f"The held-out {name} is {held_out:.3f}. Unless the question is that easy, an "
                "input gives the answer away: check what would be known at the time of scoring."
            )

    def alert(self, sentence: str) -> None:
        """Add to a check that has been announced already."""
        self.attention.append(sentence)
        log.warning("%s", sentence)

    def announce(self) -> None:
        if log.isEnabledFor(logging.INFO):
            for label, value in self.notes.items():
                log.info("%s: %s", label, f"{value:,}" if isinstance(value, int) else value)
        for sentence in self.attention:
            log.warning("%s", sentence)


class _LastChecks(threading.local):
    def __init__(self) -> None:
        self.by_model: WeakKeyDictionary[Checking, DataCheck] = WeakKeyDictionary()


_last = _LastChecks()


class Checking:
    """A model that keeps the check of its last call, apart for each thread that shares it."""

    @property
    def notes(self) -> dict[str, Any]:
        """What this thread's last call read, and what the model did not know."""
        return _last.by_model.get(self, DataCheck()).notes

    @property
    def attention(self) -> list[str]:
        """What deserves a second look in that call's data."""
        return _last.by_model.get(self, DataCheck()).attention

    def _announce(self, check: DataCheck) -> None:
        _last.by_model[self] = check
        check.announce()

    def _alert(self, sentence: str) -> None:
        _last.by_model[self].alert(sentence)
