import pytest

from sessions.contacts import classify_contact


@pytest.mark.parametrize(
    ("kind", "headings"),
    [
        ("email", ["Email", "e_mail_address", "StudentEmail", "Correo electrónico", "Mail"]),
        ("phone", ["Phone #", "phone_number", "Téléphone", "Tel.", "Mobile No", "Contact number"]),
        (None, ["female", "contact_lenses", "headphones", "mobility", "hotel", "age"]),
    ],
)
def test_classify_contact_recognises_headings(kind, headings):
    assert [classify_contact(heading, "x") for heading in headings] == [kind] * len(headings)


def test_classify_contact_recognises_address_under_any_heading():
    assert classify_contact("username", "ana@example.org") == "email"
