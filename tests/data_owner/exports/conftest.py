from functools import cache

import pytest

from tests.data_owner.exports.homes import Study, stays


@pytest.fixture(scope="session")
def file():
    return stays()


@pytest.fixture(scope="session")
def study_of(file):
    return cache(lambda kept="standing", profile="filters": Study(file, kept, profile))
