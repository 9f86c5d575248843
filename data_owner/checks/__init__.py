"""Looking at a file before anything is sent: a draft of its schema, and the review that `check` and `link` share."""

from data_owner.checks.draft import draft_schema
from data_owner.checks.examination import Examination, examine
from data_owner.checks.review import encode_reviewed, equal_records

__all__ = ["Examination", "draft_schema", "encode_reviewed", "equal_records", "examine"]
