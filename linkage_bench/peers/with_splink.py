"""Splink on DuckDB and plain values, trained without labels as in its tutorial, with one best link for each record."""

import json
import sys
from itertools import combinations
from pathlib import Path
from typing import Any

import duckdb
import splink.comparison_library as library
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

_LOWEST_WEIGHT = -5  # a probability of 3%, which leaves room to look for the best threshold
_SIDES = ["left", "right"]


def _comparison(field: str, kind: str) -> Any:
    if kind == "name":
        return library.NameComparison(field)
    if kind == "date":
        return library.DateOfBirthComparison(field, input_is_string=True)
    if kind == "category":
        return library.ExactMatch(field)
    return library.LevenshteinAtThresholds(field, [1, 2]).configure(term_frequency_adjustments=True)


def main(task: Path, settings: dict[str, Any], out: Path) -> None:
    kinds = settings["kinds"]
    fields = [field for field, kind in kinds.items() if kind != "category"]
    names, others = ([field for field in fields if (kinds[field] == "name") == wanted] for wanted in (True, False))
    # Many strict rules, as its guide advises: any two fields that agree. Few fields need a looser rule as well.
    rules = [block_on(*pair) for pair in combinations(fields, 2)]
    rules += [block_on(field) for field in others if len(fields) < 4]
    if len(names) == 2:
        rules.append('l."{0}" = r."{1}" AND l."{1}" = r."{0}"'.format(*names))
    rules += [block_on(field) for field in others if kinds[field] == "text"]

    connection = duckdb.connect(config={"threads": settings["cores"]})
    database = DuckDBAPI(connection)
    tables = []
    for side in _SIDES:
        connection.read_csv(str(task / f"{side}.csv"), all_varchar=True).create(f"{side}_file")
        tables.append(database.register(f"{side}_file", dataset_display_name=side))
    model = SettingsCreator(
        link_type="link_only",
        unique_id_column_name="id",
        comparisons=[_comparison(field, kind) for field, kind in kinds.items()],
        blocking_rules_to_generate_predictions=rules,
    )
    linker = Linker(tables, model)
    certain = [block_on(*some) for some in combinations(fields, max(len(fields) - 1, min(len(fields), 3)))]
    linker.training.estimate_probability_two_random_records_match(certain, recall=0.7)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=1)
    for agreeing in filter(None, (names, others[:2])):
        linker.training.estimate_parameters_using_expectation_maximisation(
            block_on(*agreeing), estimate_without_term_frequencies=True
        )

    pairs = linker.inference.predict(threshold_match_weight=_LOWEST_WEIGHT)
    clusters = linker.clustering.cluster_using_single_best_links(
        pairs, duplicate_free_datasets=_SIDES, threshold_match_weight=_LOWEST_WEIGHT
    )
    connection.sql(f"""
        SELECT id_l AS left_id, id_r AS right_id, round(match_weight, 2) AS score FROM {pairs.physical_name}
        JOIN {clusters.physical_name} a ON a.id = id_l AND a.source_dataset = source_dataset_l
        JOIN {clusters.physical_name} b ON b.id = id_r AND b.source_dataset = source_dataset_r
        WHERE a.cluster_id = b.cluster_id
    """).write_csv(str(out))


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), Path(sys.argv[3]))
