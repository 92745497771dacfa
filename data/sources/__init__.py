"""Reading tables and TFRecords, from files or from memory."""

from widedeep.data.sources.base import Batch, Source, no_column
from widedeep.data.sources.example_lists import ListSource
from widedeep.data.sources.groups import group_in
from widedeep.data.sources.listing import Listing
from widedeep.data.sources.opening import NULL_PARTITION, open_files, open_source, partition_columns
from widedeep.data.sources.tfrecords import ExampleSource, RecordSource
