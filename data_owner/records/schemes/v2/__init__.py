"""Encoding 2, which new projects use. It builds on encoding 1's frozen parts wherever it keeps them."""

from dataclasses import replace

from data_owner.records.schemes import v1
from data_owner.records.schemes.v2.cleaning.enough import has_enough
from data_owner.records.schemes.v2.cleaning.probes import cleaned_probes
from data_owner.records.schemes.v2.cleaning.survey import survey
from data_owner.records.schemes.v2.encoding.encoder import Encoder
from data_owner.records.schemes.v2.encoding.shares import calibration_of
from data_owner.records.schemes.v2.encoding.short_forms import short_forms

SCHEME = replace(
    v1.SCHEME,
    version=2,
    survey=survey,
    has_enough=has_enough,
    probes=cleaned_probes,
    encoder=Encoder,
    short_forms=short_forms,
    calibration=calibration_of,
    max_variants=8,  # a few names and addresses, each with its short forms
)
