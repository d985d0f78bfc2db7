"""Workbooks that openpyxl writes, with typed cells, give what the same table gives as CSV."""

import datetime
import io
import zipfile

import openpyxl


def workbook(*rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def test_dates_numbers_and_booleans_keep_their_meaning(server):
    contacts = workbook(
        ["Customers"], [], ["Name", "Birthday", "ZIP"], ["Nora Quill", datetime.date(1981, 4, 3), 19702]
    )
    book = "~/books/" + server.call("POST", "~/books", json={"name": "Customers"})["id"]
    assert server.call("POST", f"{book}/import", data=contacts)["problems"] == []
    [nora] = server.all_of(f"{book}/contacts")
    assert (nora["birthday"], nora["addresses"][0]["postal_code"]) == ("1981-04-03", "19702")

    users = workbook(["Username", "External ID", "Enabled"], ["nora", 1001, False], ["omar", 1.08234e20, True])
    report = server.call("POST", "~/users/import", data=users)
    assert [problem["line"] for problem in report["problems"]] == [3]
    [nora] = server.all_of("~/users", external_id="1001")
    assert nora["status"] == "disabled"


def test_a_formula_without_its_result_is_refused_and_one_with_an_empty_result_is_read(server):
    uncalculated = workbook(["Username", "Email"], ["nora", '=A2&"@example.com"'])
    response = server.request("POST", "~/users/import", data=uncalculated)
    assert response.status_code == 422
    assert "row 2 has a formula" in response.json()["detail"]

    # As Excel saves a formula that gives "".
    calculated = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(uncalculated)) as old, zipfile.ZipFile(calculated, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="B2"', b'<c r="B2" t="str"'))
    assert server.call("POST", "~/users/import", data=calculated.getvalue())["created"] == 1
