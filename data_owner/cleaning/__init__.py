"""From cells as people write them to the values that are encoded. docs/files.md is the specification."""

from data_owner.cleaning.cells import JOINER, Fault
from data_owner.cleaning.cleaner import Cleaned, Cleaner, clean
from data_owner.cleaning.dates import DateOrder
from data_owner.cleaning.survey import Survey, survey

__all__ = ["JOINER", "Cleaned", "Cleaner", "DateOrder", "Fault", "Survey", "clean", "survey"]
