"""Which examples train, validate and test: by a column, by a date, by time or at random."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, model_validator

from pyg_gnn.data.examples import Examples
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import Table, quote
from pyg_gnn.io.times import INVALID, describe_period
from pyg_gnn.settings import Settings, Share

UNUSED, TRAIN, VALIDATION, TEST = range(4)
PARTS = {"train": TRAIN, "validation": VALIDATION, "test": TEST}
SPLIT_COLUMNS = "split data_split dataset_split subset partition set"
SplitKind = Literal["time", "order", "random", "column", "public"]

_SPELLINGS = PARTS | {"training": TRAIN, "testing": TEST}
_SPELLINGS |= dict.fromkeys(("val", "valid", "dev"), VALIDATION)
# Data is often made or split with `default_rng(0)`. Our draws must not repeat its maker's.
_STREAM = 0x7079_672D_676E_6E


def _date(value: Any) -> Any:
    """pydantic would take 20240301 for seconds since 1970."""
    return datetime.fromisoformat(str(value)) if re.fullmatch(r"\d{8}", str(value)) else value


class SplitOptions(Settings):
    """docs/settings.md describes each field. One that is None follows the data."""

    split: SplitKind | None = None
    test_from: Annotated[datetime, BeforeValidator(_date)] | None = None
    val_fraction: Share | None = None
    test_fraction: Share | None = None

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if (self.val_fraction or 0) + (self.test_fraction or 0) >= 1:
            raise InputError(
                f"val_fraction {self.val_fraction} and test_fraction {self.test_fraction} leave "
                "nothing to train on. Make their sum less than 1."
            )
        if self.test_from and (self.split not in (None, "time") or self.test_fraction is not None):
            raise InputError("--test-from needs --split time, and takes no --test-fraction.")
        return self


@dataclass(frozen=True)
class Split:
    kind: SplitKind
    parts: np.ndarray  # [N] UNUSED, TRAIN, VALIDATION or TEST
    check: DataCheck = field(default_factory=DataCheck)
    belongs_to: np.ndarray | None = None  # [N] as `parts`, but unlabelled examples may have one too

    def rows(self, part: str) -> np.ndarray:
        return np.flatnonzero(self.parts == PARTS[part])

    @property
    def sizes(self) -> dict[str, int]:
        return {name: int(np.count_nonzero(self.parts == part)) for name, part in PARTS.items()}

    def known_by(self, part: int) -> np.ndarray:
        """[N] the examples that are not held out for a later part."""
        return (
            np.maximum(self.parts, UNUSED if self.belongs_to is None else self.belongs_to) <= part
        )

    def training_on_all(self) -> "Split":
        return Split(self.kind, self.parts.clip(max=TRAIN))

    def validating_on(self, rows: np.ndarray) -> "Split":
        parts = self.parts.copy()
        parts[rows] = VALIDATION
        return Split(self.kind, parts, belongs_to=self.belongs_to)


def draw_split(examples: Examples, options: SplitOptions, seed: int) -> Split:
    """A random split gives each part its share of every class. One by time tests on the latest."""
    kind, labelled, check = _kind(examples, options), examples.labels >= 0, DataCheck()
    parts, times = labelled * np.int8(TRAIN), examples.times
    if kind in ("column", "public"):
        parts = np.where(labelled, np.asarray(examples.given), UNUSED).astype(np.int8)
    elif kind == "time":
        parts[times == INVALID] = UNUSED
        if options.test_from:
            parts[_from_date(examples, options.test_from) & (parts == TRAIN)] = TEST
    if kind != "public":
        lacking = f"{examples.noun} left out for lack of a {'time' if kind == 'time' else 'split'}"
        check.count(lacking, (labelled & (parts == UNUSED)).sum(), of=int(labelled.sum()))
        _hold_out(parts, examples, kind, options, seed, check)
    if examples.given is not None and examples.given_by == "column" and kind != "column":
        check.attention.append(f"The split column is not used, as the split is set to {kind}.")

    split = Split(kind, parts, check, examples.given if kind in ("column", "public") else None)
    if kind == "time" and times is not None and not labelled.all():
        belongs_to = np.zeros_like(parts)
        for part in (part for part in (VALIDATION, TEST) if part in parts):
            belongs_to[~labelled & (times >= times[parts == part].min())] = part
        if options.test_from:
            belongs_to[_from_date(examples, options.test_from)] = TEST
        split = replace(split, belongs_to=belongs_to)
    if parts.any():
        sizes = ", ".join(f"{size:,} {name}" for name, size in split.sizes.items())
        check.notes[f"{kind} split, seed {seed}"] = sizes
    for name in PARTS if kind == "time" and times is not None else ():
        if len(starts := np.asarray(times)[split.rows(name)]):
            period = describe_period(starts.min(), starts.max())
            check.notes[f"{name} {examples.noun} begin"] = period
    return split


def drop_false_split(table: Table, roles: dict[str, int], options: ReadOptions) -> None:
    """A column found by its name must have fitting values: it may be the arm of an A/B test."""
    if "split" in roles and "split" not in options.columns:
        sample = table.sample(roles["split"])
        if 2 * sum(value.lower() in _SPELLINGS for value in sample) < len(sample):
            del roles["split"]


def check_unused_split(table: Table, roles: Mapping[str, int], options: ReadOptions) -> DataCheck:
    """A column called `split` with other values than ours may still have been meant as one."""
    if (
        "split" in roles
        or "split" in options.columns
        or "split" not in map(simplify, table.columns)
    ):
        return DataCheck()
    advice = "If it should, write those words. If not, pass --column split=none."
    return DataCheck(
        attention=[
            f"The split column does not hold train and test, so it decides nothing. {advice}"
        ]
    )


def parts_named(names: pa.Array, codes: np.ndarray) -> np.ndarray | None:
    """[N] the parts that `codes` (positions in `names`, or -1) stand for. None if all are -1."""
    parts = [_SPELLINGS.get(name.lower(), UNUSED) for name in names.to_pylist()]
    if UNUSED in parts:
        raise InputError(
            f"The split column holds {quote(names[parts.index(UNUSED)])}, expected train, "
            "validation, test or nothing. Correct it, or pass --column split=none."
        )
    return np.array([*parts, UNUSED], np.int8)[codes] if parts else None


def own_generator(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([_STREAM, seed, *purpose.encode()])


def shuffled(examples: Examples, rows: np.ndarray, seed: int) -> np.ndarray:
    strata = examples.labels if examples.strata is None else examples.strata
    return rows[stratified_order(strata[rows], seed)]


def stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """A random order in which every stretch holds the classes in their shares.

    Each class has a member at the very end, so holding out the front leaves every class to train.
    """
    generator = own_generator(seed, "split")
    order = generator.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    _, first, size = np.unique(labels[order], return_index=True, return_counts=True)
    rank = np.arange(len(order)) - np.repeat(first, size)
    place = (rank + np.repeat(generator.random(len(size)), size)) / np.repeat(size, size)
    place[first + size - 1] += 1
    return order[np.argsort(place)]


def _kind(examples: Examples, options: SplitOptions) -> SplitKind:
    kind, noun = options.split or ("time" if options.test_from else None), examples.noun
    has_fractions = options.val_fraction is not None or options.test_fraction is not None
    if kind is None and examples.given is not None:
        # Fractions replace a benchmark's split. Those who wrote a column are asked first.
        kind = None if has_fractions and examples.given_by == "public" else examples.given_by
    if kind == "time" and examples.times is None:
        raise InputError(
            f"A split by time needs a time column for the {noun}. Name it with --column "
            "time=NAME, or use --split random."
        )
    if kind == "order" and examples.order is None:
        raise InputError("--split order is for next items in a log without times. Use another.")
    if kind in ("column", "public"):
        if examples.given is None:
            needed = "a split column" if kind == "column" else "a named set or a Data with masks"
            raise InputError(f"--split {kind} needs {needed}. Use --split time or random.")
        validation_is_open = kind == "column" and VALIDATION not in examples.given
        if options.test_fraction is not None or (has_fractions and not validation_is_open):
            raise InputError(
                f"The {noun} come with a split of their own. Drop --val-fraction and "
                "--test-fraction, or draw another with --split time or random."
            )
    timeless: SplitKind = "random" if examples.order is None else "order"
    return kind or ("time" if examples.by_time and examples.times is not None else timeless)


def _from_date(examples: Examples, date: datetime) -> np.ndarray:
    times = np.asarray(examples.times)
    known = times[(examples.labels >= 0) & (times != INVALID)]
    start = round(date.replace(tzinfo=date.tzinfo or UTC).timestamp() * 1000)
    if len(known) and not known.min() < start <= known.max():
        raise InputError(
            f"--test-from is {date}, but the {examples.noun} are from "
            f"{describe_period(known.min(), known.max())}. Choose a date in between."
        )
    return times >= start


def _hold_out(
    parts: np.ndarray,
    examples: Examples,
    kind: SplitKind,
    options: SplitOptions,
    seed: int,
    check: DataCheck,
) -> None:
    """Move training examples to the parts that nothing has decided yet."""
    total, rows = int(np.count_nonzero(parts)), np.flatnonzero(parts == TRAIN)
    usual = examples.held_out or (round(total / 10),) * 2
    validation, test = (
        size if share is None else round(share * total)
        for size, share in zip(usual, (options.val_fraction, options.test_fraction), strict=True)
    )
    if kind == "column" or options.test_from:  # Validation's share is then of the training rows.
        test = 0
        validation = 0 if VALIDATION in parts else validation * len(rows) // max(total, 1)
    if examples.times is not None and (kind == "time" or (kind == "column" and examples.by_time)):
        order = rows[np.argsort(examples.times[rows], kind="stable")[::-1]]
        for cut in {cut for cut in (test, test + validation) if 0 < cut < len(order)}:
            tied = examples.times[order] == examples.times[order[cut]]
            if tied[cut - 1]:  # The order of the file must not decide, as it may follow the labels.
                order[tied] = own_generator(seed, "ties").permutation(order[tied])
                label = f"{examples.noun} of the same time that are dealt to two parts at random"
                check.count(label, tied.sum(), of=total, meaning="--test-from cuts between dates.")
    elif examples.order is not None and kind != "random":
        order = rows[np.argsort(-examples.order[rows])]
    else:
        order = shuffled(examples, rows, seed)
    parts[order[: test + validation]] = VALIDATION
    parts[order[:test]] = TEST
