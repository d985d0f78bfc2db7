"""Workbooks that openpyxl writes, with typed cells, give what the same table gives as CSV."""

import datetime
import io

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
