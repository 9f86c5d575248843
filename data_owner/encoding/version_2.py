"""ALIAS: this file goes once the tests of cleaning call `data_owner.cleaning`."""

from data_owner.encoding.scheme import Scheme

SCHEME = Scheme()
