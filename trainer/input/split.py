"""Which rows train, and which validate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from widedeep.config import Config, defaults, schema_of
from widedeep.core import logger
from widedeep.data.shards.prepare import Shards
from widedeep.data.sources import Listing
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.crosses import search_rows
from widedeep.trainer.input.groups import GroupedRecords, WholeGroups
from widedeep.trainer.input.records import Records, UnshuffledRecords
from widedeep.trainer.input.sample import Sample

MAX_FOLD_VALIDATION_ROWS = 1 << 14
SAMPLE_ROWS, _SAMPLE_VALUES = 1 << 15, 1 << 25
STORED_VALIDATION_ROWS = 4096
# With fewer groups, the members' shares would be far from even.
_MIN_GROUPS_A_FOLD = 20
_MIN_FOLDS = 10


@dataclass(frozen=True)
class Split:
    """With `folds`, each member skips its own share of the rows, and is validated on that.

    Each side's sample is read when it is first needed.
    """

    reader: FeatureReader
    members: int
    training: Records
    validation: Records
    folds: bool
    # Whether the user gave the validation rows.
    given: bool
    listings: list[Listing]

    @property
    def sample_rows(self) -> int:
        """How many rows describe the numbers and the labels. Only vocabularies need every row."""
        reader = self.reader
        columns = len(reader.numbers) + 4 * len(reader.categories) + 64 * len(reader.lists)
        return min(SAMPLE_ROWS, _SAMPLE_VALUES // columns)

    @property
    def search_rows(self) -> tuple[int, int]:
        """How many rows the search for crosses trains on, and validates on."""
        is_on = self.reader.config.model.auto_crosses
        return search_rows(self.reader, self.training.rows) if is_on else (0, 0)

    @cached_property
    def training_sample(self) -> Sample:
        searched = sum(self.search_rows) if self.folds else self.search_rows[0]
        numbers, examples = self.training.head(max(self.sample_rows, searched))
        sample = Sample.of(examples, self.reader.schema, self.training.plain)
        fold = self.training.fold_of(numbers, sample.groups, fold_count(self.members))
        return replace(sample, fold=fold)

    @cached_property
    def validation_sample(self) -> Sample:
        if self.folds:
            return self.training_sample
        rows = self.sample_rows if self._has_sampled_negatives else STORED_VALIDATION_ROWS
        _, examples = self.validation.head(max(min(rows, self.sample_rows), self.search_rows[1]))
        return Sample.of(examples, self.reader.schema, self.validation.plain)

    def last_use_of_sample(self) -> Sample:
        """The rows that describe the data. The samples then take no memory while a run trains."""
        sample = self.training_sample.first(self.sample_rows)
        for name in ("training_sample", "validation_sample"):
            vars(self).pop(name, None)
        return sample

    @cached_property
    def validates_on_sampled_rows(self) -> bool:
        """Whether the validation rows lack negatives, as the training rows do."""
        if not (self._has_sampled_negatives and self.given):
            return self._has_sampled_negatives
        config, log_odds = self.reader.config, []
        label = next(label for label in config.labels.values() if label.sampled_negatives)
        for sample in (self.training_sample, self.validation_sample):
            values = sample.first(self.sample_rows).labels(config)[label.column]
            log_odds.append(np.log(((values == 1).sum() + 0.5) / ((values == 0).sum() + 0.5)))
        alike = bool(log_odds[1] - log_odds[0] > np.log(label.sampled_negatives or 1) / 2)
        logger.info(
            "By their share of positives, the validation rows are taken as %s.",
            "sampled like the training rows" if alike else "unsampled",
        )
        return alike

    @property
    def _has_sampled_negatives(self) -> bool:
        return any(label.sampled_negatives for label in self.reader.config.labels.values())


def fold_count(members: int) -> int:
    """Enough for out-of-fold features, and as many for each member."""
    return -(-_MIN_FOLDS // members) * members


def split_rows(
    config: Config,
    train: Shards,
    validation: Shards | None = None,
    members: int | None = None,
    cluster: Cluster | None = None,
) -> Split:
    """With a group, no group lies on both sides. `members` is chosen if it is not given."""
    reader, group = FeatureReader(config), schema_of(config).group
    members = members or defaults.choose_members(config, train.rows)
    seed, listings = config.data.seed, [each.listing for each in (train, validation) if each]
    folds = members > 1 and not (validation or config.train.validation_fraction)
    # A row must keep its fold in the counting pass, and in whichever piece a worker finds it.
    is_fitted = any(each.fits_on for each in reader.types.values())
    by_place = not group and (is_fitted or (folds and bool(cluster and not cluster.holds_tables)))

    def records_of(shards: Shards, is_split: bool) -> Records:
        if config.needs_whole_groups:
            return WholeGroups.of(shards, group=group)
        if group and is_split:
            return GroupedRecords.of(shards, seed=seed, group=group)
        kind = Records if shards.shuffled else UnshuffledRecords
        return kind.of(shards, seed=seed, by_place=by_place)

    training = held_out = records_of(train, not validation)
    if folds and isinstance(training, GroupedRecords):
        folds = training.least_groups >= _MIN_GROUPS_A_FOLD * members
    if validation:
        held_out = records_of(validation, False)
    elif not folds:
        held_out, training = training.split(defaults.held_out_rows(config, training.rows))
    elif group and training.rows > MAX_FOLD_VALIDATION_ROWS:
        held_out = training.split(MAX_FOLD_VALIDATION_ROWS)[0]
    return Split(reader, members, training, held_out, folds, validation is not None, listings)
