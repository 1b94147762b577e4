"""The rules by which sql/src is laid out."""

import re
import runpy
from collections import Counter
from pathlib import Path

SQL = Path(__file__).parents[1] / "sql"
FOLDERS = list(runpy.run_path(str(SQL / "build.py"))["FOLDERS"])
ENGINE = ["data", "model", "backend", "solve", "init", "select"]
# Without comments.
CODE = {path.relative_to(SQL / "src"): re.sub(r"--.*", "", path.read_text()) for path in (SQL / "src").rglob("*.sql")}
DEFINED = {name: path for path, code in CODE.items() for name in re.findall(r"FUNCTION pgfcm\.(\w+)\(", code)}


def files_with(pattern, folders=FOLDERS):
    return sorted(str(path) for path, code in CODE.items() if path.parts[0] in folders and re.search(pattern, code))


def test_every_folder_has_its_place_in_the_order():
    assert {path.parts[0] for path in CODE} == set(FOLDERS)


def test_no_call_goes_against_the_order_of_the_folders():
    calls = [(path, name) for path, code in CODE.items() for name in re.findall(r"pgfcm\.(\w+)\(", code)]
    assert len(calls) > 1000
    assert [
        f"{path} calls {name} in {DEFINED[name]}"
        for path, name in calls
        if FOLDERS.index(DEFINED[name].parts[0]) > FOLDERS.index(path.parts[0])
    ] == []


def test_the_catalog_row_does_not_reach_the_engine():
    assert files_with(r"pgfcm\._model\b", ENGINE) == []


def test_only_the_backend_plans_and_writes_arithmetic_on_rows():
    others = [folder for folder in FOLDERS if folder not in ("backend", "types")]
    assert files_with(r"pgfcm\._plan\b|l2_squared|_distances?_sql|_memberships\(rows", others) == []
    assert files_with("inner_product", others) == ["math/float4.sql"]  # which works on covariances


def test_one_file_tells_the_metrics_apart():
    assert files_with(r"'(cosine|haversine)'") == ["data/metrics.sql"]


def test_public_functions_are_in_the_folder_api():
    assert [name for name, path in DEFINED.items() if not name.startswith("_") and path.parts[0] != "api"] == []


def test_every_private_function_is_used():
    everything = "".join([*CODE.values(), *(path.read_text() for path in SQL.glob("[ip]*/*.sql"))])
    hooks = ("_algorithm_", "_update_", "_steer_")
    mentions = Counter(re.findall(r"\w+", everything))
    assert [
        name for name in DEFINED if name.startswith("_") and not name.startswith(hooks) and mentions[name] == 1
    ] == []


def test_every_constant_is_defined_and_used():
    used = {name for code in CODE.values() for name in re.findall(r"_constant\('(\w+)'\)", code)}
    assert used == set(re.findall(r"WHEN '(\w+)'", CODE[Path("util/constants.sql")]))


def test_lines_are_at_most_120_columns_wide():
    assert [
        f"{path.name}:{number}"
        for path in (SQL / "src").rglob("*.sql")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if len(line) > 120
    ] == []
