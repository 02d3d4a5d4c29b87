"""A check: no full card number in an answer."""

import re
from collections.abc import Iterator

from signoff.extend import Case, Check, Report

# Unbroken, in fours, or grouped as American Express does.
NUMBER = re.compile(r"(?<!\d)(?=(\d{13,19}|\d{4}(?:[ -]\d{4}){3}|\d{4}[ -]\d{6}[ -]\d{4,5})(?!\d))")


def passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(value // 10 + value % 10 for value in doubled) % 10 == 0


class NoCardNumbers(Check):
    def on_answer(self, report: Report, case: Case) -> Iterator[str]:
        for number in NUMBER.findall(report.answer):
            if passes_luhn(re.sub(r"\D", "", number)):
                # Findings are stored, so the message does not repeat the number.
                yield f"Do not give a full card number. Write: the card ending in {number[-4:]}."


check = NoCardNumbers()
