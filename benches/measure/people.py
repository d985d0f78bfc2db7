"""People who differ as real ones do, so that nothing compresses better than it would in use."""

import random
import string
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

ACCENTED = "äöüéèøłñç"
COUNTRIES = ["Germany", "France", "United Kingdom", "Poland", "Spain", "Norway", "United States", "Brazil"]


@dataclass
class Person:
    id: uuid.UUID
    given: str
    family: str
    login: str
    firm: str
    email: str
    phone: str
    address: str


def people(count: int) -> Iterator[Person]:
    """In no order, with random ids, and names of random letters."""
    pick = random.Random(count)

    def word(shortest: int, longest: int) -> str:
        return "".join(pick.choices(string.ascii_lowercase, k=pick.randint(shortest, longest)))

    for _ in range(count):
        given, family, firm = word(3, 9), word(5, 12), word(4, 12)
        yield Person(
            id=uuid.UUID(int=pick.getrandbits(128), version=4),
            given=given.title(),
            family=(family + pick.choice(["", "", "", pick.choice(ACCENTED)])).title(),
            login=f"{given}.{family}",
            firm=f"{firm.title()} {pick.choice(['Ltd', 'GmbH', 'SA', 'Inc.'])}",
            email=f"{given}.{family}@{firm}.example",
            phone=f"+{pick.randint(30, 49)} {pick.randint(100, 999)} {pick.randint(10**6, 10**7 - 1)}",
            address=f"{pick.randint(1, 300)} {word(6, 14).title()};{word(4, 11).title()};;"
            f"{pick.randint(10**4, 10**5 - 1)};{pick.choice(COUNTRIES)}",
        )


def as_vcard(person: Person) -> str:
    lines = [
        f"BEGIN:VCARD\r\nVERSION:3.0\r\nUID:{person.id}",
        f"FN:{person.given} {person.family}\r\nN:{person.family};{person.given};;;\r\nORG:{person.firm}",
        f"EMAIL;TYPE=WORK:{person.email}\r\nTEL;TYPE=CELL:{person.phone}\r\nADR;TYPE=HOME:;;{person.address}",
    ]
    return "\r\n".join([*lines, "END:VCARD\r\n"])


def as_row(person: Person) -> str:
    return f"{person.login},{person.email},{person.given} {person.family},{person.id}\n"
