"""Which rows train, and which validate."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from widedeep.config import Config, defaults, schema_of
from widedeep.data.holdout.choice import Holdout
from widedeep.data.shards.prepare import Shards
from widedeep.data.sources import Listing
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.input.groups import GroupedRecords, WholeGroups
from widedeep.trainer.input.records import Records, UnshuffledRecords
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.resolve import Resolved
from widedeep.trainer.shard import TrainingData

MAX_FOLD_VALIDATION_ROWS = 1 << 14
SAMPLE_ROWS, _SAMPLE_VALUES = 1 << 15, 1 << 25
_SEARCH_ROWS, _SEARCH_VALUES = 1 << 17, 1 << 22
STORED_VALIDATION_ROWS = 4096
# With fewer groups, the members' shares would be far from even.
_MIN_GROUPS_A_FOLD = 20
# Uneven shares are still better than a tenth of a few dozen entities.
_MIN_ENTITIES_A_FOLD = 4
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
    listings: list[Listing]
    # The share of its negatives that the validation rows keep of a label that declares sampling.
    kept_negatives: float = 1.0
    # Set if the latest rows validate. The final weights are then fitted on these.
    all_rows: Records | None = None
    holdout: Holdout = field(default_factory=Holdout)

    @cached_property
    def _with_all_rows(self) -> "Split":
        return replace(self, training=self.all_rows or self.training, all_rows=None)

    @property
    def final(self) -> "Split":
        """With the rows that the final weights learn from as its `training`."""
        return self._with_all_rows if self.all_rows else self

    @property
    def sample_rows(self) -> int:
        return sample_rows(self.reader)

    @cached_property
    def training_sample(self) -> Sample:
        return self._first_training_rows(self.sample_rows)

    def search_sample(self) -> Sample:
        """The rows that the search for target encodings reads. They are many, so are not kept."""
        reader = self.reader
        columns = len(reader.numbers) + len(reader.categories) + 16 * len(reader.lists)
        rows = min(_SEARCH_ROWS, _SEARCH_VALUES // columns, self.training.rows)
        if rows <= self.sample_rows:
            return self.training_sample.first(rows)
        return self._first_training_rows(rows)

    def _first_training_rows(self, rows: int) -> Sample:
        numbers, examples = self.training.head(rows)
        sample = Sample.of(examples, self.reader.schema, self.training.plain)
        fold = self.training.fold_of(numbers, sample.groups, fold_count(self.members), examples)
        return replace(sample, fold=fold)

    @cached_property
    def validation_sample(self) -> Sample:
        if self.folds:
            return self.training_sample
        rows = self.sample_rows if self.kept_negatives < 1 else STORED_VALIDATION_ROWS
        _, examples = self.validation.head(min(rows, self.sample_rows))
        return Sample.of(examples, self.reader.schema, self.validation.plain)

    def stored_sample(self, config: Config) -> Sample:
        """The validation rows that a plan keeps. They have their folds, if they are counted."""
        sample = self.validation_sample.first(min(STORED_VALIDATION_ROWS, self.sample_rows))
        if config.target_encodings and (self.folds or self.all_rows):
            records = (self.training if self.folds else self.validation).numbered_by_place()
            numbers, examples = records.head(len(sample))
            fold = records.fold_of(numbers, sample.groups, fold_count(self.members), examples)
            sample = replace(sample, fold=fold)
        return sample.unsampled(config, self.kept_negatives)

    def last_use_of_sample(self) -> Sample:
        """The rows that describe the data. The samples then take no memory while a run trains."""
        sample = self.final.training_sample
        for name in ("training_sample", "validation_sample", "_with_all_rows"):
            vars(self).pop(name, None)
        return sample


def sample_rows(reader: FeatureReader) -> int:
    """How many rows describe the numbers and the labels. Only vocabularies need every row."""
    columns = len(reader.numbers) + 4 * len(reader.categories) + 64 * len(reader.lists)
    return min(SAMPLE_ROWS, _SAMPLE_VALUES // columns)


def fold_count(members: int) -> int:
    """Enough for out-of-fold features, and as many for each member."""
    return -(-_MIN_FOLDS // members) * members


def split_job(job: Resolved, data: TrainingData, cluster: Cluster | None = None) -> Split:
    shards, holdout, share = (data.train, data.validation), job.holdout, job.eval_sampled_negatives
    return split_rows(job.config, *shards, job.members, cluster, holdout, share)


def split_rows(
    config: Config,
    train: Shards,
    validation: Shards | None = None,
    members: int | None = None,
    cluster: Cluster | None = None,
    holdout: Holdout | None = None,
    eval_sampled_negatives: float | None = None,
) -> Split:
    """With a group, no group lies on both sides. `members` is chosen if it is not given."""
    reader, group, holdout = FeatureReader(config), schema_of(config).group, holdout or Holdout()
    chosen, holdout = holdout, Holdout() if holdout.is_given else holdout
    members = members or defaults.choose_members(config, train.rows)
    seed, listings = config.data.seed, [each.listing for each in (train, validation) if each]
    folds = members > 1 and not (validation or holdout.time or config.train.validation_fraction)
    # A row must keep its fold in the counting pass, and in whichever piece a worker finds it.
    is_fitted = any(each.fits_on for each in reader.types.values())
    by_place = not (group or holdout.fields) and (
        is_fitted or (folds and bool(cluster and not cluster.holds_tables))
    )

    def records_of(shards: Shards, is_split: bool) -> Records:
        if config.needs_whole_groups:
            return WholeGroups.of(shards, group=group, holdout=holdout)
        if (group or holdout.fields) and is_split:
            return GroupedRecords.of(shards, seed=seed, group=group, holdout=holdout)
        kind = Records if shards.shuffled else UnshuffledRecords
        return kind.of(shards, seed=seed, by_place=by_place)

    training = held_out = every = records_of(train, not validation)
    if folds and isinstance(training, GroupedRecords):
        least = _MIN_ENTITIES_A_FOLD if holdout.key else _MIN_GROUPS_A_FOLD
        folds = training.least_groups >= least * members
    if validation:
        held_out = records_of(validation, False)
    elif not folds:
        held_out, training = training.split(defaults.held_out_rows(config, training.rows))
    elif group and training.rows > MAX_FOLD_VALIDATION_ROWS:
        held_out = training.split(MAX_FOLD_VALIDATION_ROWS)[0]
    shares = [label.sampled_negatives for label in config.labels.values()]
    kept = (eval_sampled_negatives if validation else next(filter(None, shares), None)) or 1.0
    all_rows = every if holdout.time else None
    return Split(reader, members, training, held_out, folds, listings, kept, all_rows, chosen)
