"""Reading an uploaded table's rows back."""

import pytest

from tests.service.api.calls import refusal

TABLE = "Dose (mg);Group;Well;Age\n1,5;b;yes;30\n2,25;a;no;\n4;b;no;50\n"


@pytest.fixture(scope="module")
def path(server):
    return server.client.post("/v1/datasets", content=TABLE).headers["Location"] + "/rows"


def test_rows_come_in_pages_with_their_text_spelt_out(server, path):
    query = {"columns": "Group,Dose_mg,Well", "limit": 2}
    first = server.client.get(path, params=query).json()
    assert (first["rows"], first["complete"]) == ([["b", 1.5, 1], ["a", 2.25, 0]], False)
    last = server.client.get(path, params=query | {"offset": first["next_offset"]}).json()
    assert (last["rows"], last["complete"]) == ([["b", 4, 0]], True)


@pytest.mark.parametrize(("column", "words"), [("Age", "Row 3"), ("Grup", "Group")])
def test_a_flawed_or_unknown_column_is_refused(server, path, column, words):
    reply = server.client.get(path, params={"columns": column})
    assert reply.status_code == 422
    assert words in reply.json()["detail"]


def test_a_file_sent_as_a_form_is_told_how_to_send_it(client):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for options in ({"files": {"file": "y\n1\n2\n"}}, {"content": "x,y1,23,4", "headers": form}):
        assert "--data-binary" in refusal(client.post("/v1/datasets", **options))[1]
    assert client.post("/v1/datasets", content="x,y\n1,2\n3,4", headers=form).json()["rows"] == 2
