"""Encoding 2, which new projects use. It builds on encoding 1's frozen parts wherever it keeps them."""

from dataclasses import replace

from data_owner.encoding import version_1
from data_owner.encoding.filters_2 import Encoder, calibration_of, short_forms

SCHEME = replace(
    version_1.SCHEME,
    version=2,
    encoder=Encoder,
    short_forms=short_forms,
    calibration=calibration_of,
    max_variants=8,  # a few names and addresses, each with its short forms
)
