"""The kinds of personal data that Seatrial can find with no model."""

from typing import Literal

Kind = Literal["email", "phone", "card", "iban", "ssn", "ip_address", "address", "birth_date", "secret"]
