"""The shop's one effect. A real shop would call its payment provider here."""

import csv
import os
from decimal import Decimal
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_dir

ORDERS = Path(__file__).with_name("orders.csv")


def refund(order_id: int, amount: float) -> str:
    """Refund an amount in dollars on an order."""
    order = next((row for row in _rows(ORDERS) if int(row["order_id"]) == order_id), None)
    if order is None:
        raise ValueError(f"There is no order {order_id}.")
    if order["status"] == "cancelled":
        raise ValueError(f"Order {order_id} was cancelled and never charged.")
    dollars = Decimal(str(amount))
    if not dollars.is_finite() or dollars <= 0 or dollars * 100 != int(dollars * 100):
        raise ValueError("The amount must be more than 0, in dollars and whole cents.")

    # Beside Signoff's ledger. Delete this file to refund the same orders afresh.
    refunds = Path(os.environ.get("SIGNOFF_HOME") or user_data_dir("signoff")).expanduser() / "refunds.csv"
    refunds.parent.mkdir(parents=True, exist_ok=True)
    # Two refunds that are approved at once must not both be paid from the same balance.
    with FileLock(f"{refunds}.lock"), refunds.open("a", newline="", encoding="utf-8") as file:
        paid_back = sum(Decimal(row["amount"]) for row in _rows(refunds) if int(row["order_id"]) == order_id)
        if dollars > (left := Decimal(order["total"]) - paid_back):
            raise ValueError(f"Order {order_id} has only ${left:.2f} left to refund.")
        if file.tell() == 0:
            file.write("order_id,amount\n")
        file.write(f"{order_id},{dollars:.2f}\n")
    return f"Refunded ${dollars:.2f} on order {order_id}."


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
