"""Reading an uploaded table's rows back."""

import pytest

from hastings_service.client import Client
from tests.service.api.calls import refusal

TABLE = "Dose (mg);Group;Well;Age;Odd;Day\n1,5;b;yes;30;1;2.1.2024\n2,25;a;no;;x;13.1.2024\n\n4;b;no;50;2;\n"


@pytest.fixture(scope="module")
def path(server):
    return server.client.post("/v1/datasets?name=trial.csv", content=TABLE).headers["Location"] + "/rows"


def test_rows_come_in_pages_with_their_text_spelt_out(server, path):
    query = {"columns": "Group,Dose_mg,Well", "limit": 2}
    first = server.client.get(path, params=query).json()
    assert (first["rows"], first["complete"]) == ([["b", 1.5, 1], ["a", 2.25, 0]], False)
    last = server.client.get(path, params=query | {"offset": first["next_offset"]}).json()
    assert (last["rows"], last["complete"]) == ([["b", 4, 0]], True)


@pytest.mark.parametrize(
    ("column", "words"), [("Odd", "Row 3, column 'Odd' of trial.csv"), ("Grup", "Group")]
)
def test_a_flawed_or_unknown_column_is_refused(server, path, column, words):
    reply = server.client.get(path, params={"columns": column})
    assert reply.status_code == 422
    assert words in reply.json()["detail"]


def test_gaps_dates_and_the_spreadsheets_rows(server, path):
    page = server.client.get(path, params={"offset": 1}).json()
    assert page["row_numbers"] == [3, 5]
    assert page["rows"] == [[2.25, "a", 0, None, None, "2024-01-13"], [4, "b", 0, 50, 2, None]]


def test_a_second_file_is_read_like_the_first(server, path):
    def upload(like):
        return server.client.post(
            "/v1/datasets", params={"like": like}, content="Group,Well,Day\nb,Y,3/4/2024"
        )

    second = upload(path.split("/")[-2])
    assert [column["levels"] for column in second.json()["columns"]] == [["a", "b"], ["no", "yes"], []]
    assert server.client.get(second.headers["Location"] + "/rows").json()["rows"] == [["b", 1, "2024-04-03"]]
    assert upload("nothing").status_code == 422


def test_all_levels_can_be_listed(server):
    text = "name,id\n" + "".join(f"n{number:03},{1000 - number}\n" for number in range(316))
    with Client(server.url) as client:
        dataset = client.upload(text.encode())["id"]
        assert client.levels(dataset, "name") == [f"n{number:03}" for number in range(316)]
        assert client.levels(dataset, "id") == list(map(str, range(685, 1001)))
    page = server.client.get(f"/v1/datasets/{dataset}/levels?column=name&offset=314&limit=1").json()
    assert (page["levels"], page["level_count"], page["complete"]) == (["n314"], 316, False)


def test_a_file_sent_as_a_form_is_told_how_to_send_it(client):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for options in ({"files": {"file": "y\n1\n2\n"}}, {"content": "x,y1,23,4", "headers": form}):
        assert "--data-binary" in refusal(client.post("/v1/datasets", **options))[1]
    assert client.post("/v1/datasets", content="x,y\n1,2\n3,4", headers=form).json()["rows"] == 2
