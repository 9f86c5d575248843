"""Looking at a file before anything is sent: a draft of its schema, and a check of what would be encoded."""

from data_owner.records.inspection.draft import draft_schema
from data_owner.records.inspection.examination import Examination, examine
from data_owner.records.inspection.report import as_html, as_text

__all__ = ["Examination", "as_html", "as_text", "draft_schema", "examine"]
