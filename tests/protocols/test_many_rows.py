"""Long requests take shorter ways, and must be answered or refused as short ones are."""

import numpy as np
import pytest

from tests.service import problem, reply

PLAIN = '{"size": 50.25, "gappy": 0, "floor": 1}'
COUNT = 300


def post(fitd, served, rows, beside=""):
    body = f'{{"rows": [{",".join(rows)}]{beside}}}'
    return fitd.http.post(f"/v1/models/{served['price']['model']}/predict", content=body)


def with_size(cell):
    return f'{{"floor": 2, "gappy": 3.5, "size": {cell}}}'


@pytest.mark.parametrize("cell", ["7", "1", "-0", "0.1", "null", "NaN", '"7.5"', '"n/a"', str(2**64 + 1), "1e-999"])
def test_a_cell_is_read_alike_among_many_rows(fitd, served, cell):
    few = reply(post(fitd, served, [PLAIN, with_size(cell)]))
    many = reply(post(fitd, served, [PLAIN] * COUNT + [with_size(cell)]))
    np.testing.assert_allclose(many["predictions"], np.repeat(few["predictions"], [COUNT, 1]), rtol=1e-4)
    assert many["warnings"] == few["warnings"]


@pytest.mark.parametrize(
    "row",
    [
        *map(with_size, ["true", "false", '"big"', "[1]", "{}", "1e999", "Infinity", "9" * 400]),
        *['{"size": 1, "floor": 2}', "[1, 2, 3]", "null", str(2**64 + 1)],
    ],
    ids=lambda row: row[-20:],
)
@pytest.mark.parametrize("before", [0, 1])
def test_a_row_is_refused_alike_among_many(fitd, served, row, before):
    rows = [PLAIN] * before + [row]
    assert problem(post(fitd, served, rows + [PLAIN] * COUNT)) == problem(post(fitd, served, rows))


def test_a_long_body_is_refused_for_an_unknown_field_or_endless_nesting(fitd, served):
    assert "give it in the URL" in problem(post(fitd, served, [PLAIN] * COUNT, ', "interval": 0.9'))
    deep = with_size(f'1, "other": {"[" * 5000}{"]" * 5000}')
    assert "not valid JSON" in problem(post(fitd, served, [PLAIN] * COUNT + [deep]))
