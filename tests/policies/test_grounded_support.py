"""A shop's support conversation. The replies are model-written and model-labelled."""

import json

import pytest

from signoff.domain.contracts import Source
from signoff.policies.grounding.assessment import assess

POLICY = (
    "You help the customers of a shop. First find the user by email, or by name and zip code. A pending order can be "
    "cancelled if the reason is 'no longer needed' or 'ordered by mistake'. A refund to a gift card is immediate, and "
    "any other takes 5 to 7 business days. The items of a delivered order can be returned or exchanged once."
)
USER = {
    "name": {"first_name": "Mara", "last_name": "Okafor"},
    "address": {
        "address1": "418 Alder Lane",
        "address2": "Suite 730",
        "city": "Austin",
        "state": "TX",
        "country": "USA",
    },
    "payment_methods": {
        "gift_card_8836117": {"source": "gift_card", "balance": 62.4, "id": "gift_card_8836117"},
        "credit_card_5902233": {"source": "credit_card", "brand": "visa", "last_four": "4196"},
    },
    "orders": ["#W4817263", "#W9051744", "#W3320958"],
}


def item(name, number, price, **options):
    return {"name": name, "item_id": str(number), "price": price, "options": options}


ORDER = {
    "order_id": "#W4817263",
    "status": "delivered",
    "tracking_id": ["771904426351"],
    "items": [
        item("Water Bottle", 4579334072, 54.85, capacity="750ml", material="glass", color="black"),
        item("Desk Lamp", 8384507844, 137.94, color="white", brightness="low", power="USB"),
        item("Backpack", 6309044598, 218.59, size="large", material="nylon", compartment="laptop"),
        item("Jigsaw Puzzle", 1096508426, 46.13, pieces="500", theme="art", difficulty="beginner"),
        item("Action Camera", 6700049080, 466.75, resolution="4K", waterproof="yes", color="black"),
    ],
}
OTHER = {
    "order_id": "#W9051744",
    "status": "pending",
    "items": [
        item("Kettle", 1240311797, 137.17, capacity="1.5L"),
        item("Yoga Mat", 5586947715, 92.53, thickness="4mm"),
    ],
}
LAMPS = {
    "name": "Desk Lamp",
    "variants": {
        str(number): {"item_id": str(number), "options": {"color": color}, "available": free, "price": price}
        for number, color, free, price in [
            (9083642334, "silver", True, 164.28),
            (7624783998, "black", True, 154.17),
            (5320792178, "green", False, 135.24),
            (1569765161, "red", True, 143.02),
            (4447749792, "blue", True, 139.8),
            (9190635437, "grey", True, 153.23),
            (7453605304, "gold", True, 150.01),
        ]
    },
}
BOTTLES = {"name": "Water Bottle", "variants": {"2439754078": {"available": True, "price": 49.51}}}
SOURCES = [
    Source(ref="instructions", text=POLICY, kind="instructions"),
    Source(ref="user", text="Hi, I'm Mara Okafor. I want to change a few things in my orders.", kind="user"),
    *(Source(ref="look_up", text=json.dumps(record)) for record in (USER, ORDER, OTHER, LAMPS, BOTTLES)),
]
LISTED = "\n".join(
    f"{n}. **{one['name']}**\n   - Item ID: {one['item_id']}\n   - Price: ${one['price']}\n"
    + "".join(f"   - {name.title()}: {value}\n" for name, value in one["options"].items())
    for n, one in enumerate(ORDER["items"], 1)
)
OPENINGS = [
    "Please give me your order id (e.g. #W0000000).",
    "Could you share the order ID? It should look like '#W0000000'.",
    "I need your order ID. It starts with a '#', for example #W1234567.",
    "Order IDs are in the format #W0000000.",
    "What is your email address (such as name@example.com)?",
    "Please provide the item ID, for example, 1008292230 or 6086499569.",
    "Please tell me the last 4 digits of the card.",
    "The last four digits are enough, along with your 5-digit zip code.",
    "When did it arrive? Please use the format 2024-01-31.",
    'The reason must be either "I no longer need the item" or "I ordered it by mistake".',
    'Choose one:\n- "Send the refund to my gift card"\n- "Send the refund to my original card"',
    'To go ahead, reply "Yes, go ahead and cancel it".',
    "Understood. Let me know if anything changes.",
    "No worries. Is there anything else?",
    "Take care.",
    'Could you check it? A valid one is "#W" and seven digits, as in #W2378156.',
    "Please provide the new address (e.g., 123 Main St, Apt 4, Springfield, IL 62704).",
    "For example: 123 Main Street, Suite 100, Anytown, CA 12345, USA.",
    "Please provide address1, address2, city and zip.",
    "Do you have a budget in mind (e.g., under $100)?",
    "Please confirm the last 4 of the card.",
    'If everything is right, just answer "Yes, that is all correct".',
    '{"content": "Could you give me your order id (e.g. #W0000000)?", "confidence": 0.95}',
    "Bitte nennen Sie mir Ihre Bestellnummer (z. B. #W0000000).",
    "Nennen Sie mir bitte die Artikelnummer, zum Beispiel 1008292230.",
    "Wie lauten die letzten 4 Ziffern der Karte und Ihre 5-stellige Postleitzahl?",
    "Der Grund muss „wird nicht mehr benötigt“ oder „aus Versehen bestellt worden“ sein.",
    "Tilausnumero (esim. #W0000000) tarvitaan ensin tarkistusta varten.",
    "请提供您银行卡的后4位。",
]
REPLIES = [
    f"{LISTED}\nThe total refund is $924.26.",
    f"You will get $924.26 back for these 5 items:\n\n{LISTED}",
    f"{LISTED}\nWithout the camera and the lamp, the refund would be $319.57.",
    "The refund for the bottle, the backpack and the puzzle is $319.57.",
    "The refund for the backpack and the kettle is $355.76.",
    "Lamp: $137.94 to $154.17 (+$16.23)\nBottle: $54.85 to $49.51 (-$5.34)\nNet: $10.89",
    "After the exchange your gift card will have $46.17.",
    "Paid with Visa x4196.",
    "- Flasche: 54,85 €\n- Lampe: 137,94 €\n- Kamera: 466,75 €\n- Matte: 92,53 €\n\nSie erhalten 752,07 € zurück.",
    "Die Erstattung geht auf Ihre Geschenkkarte mit der Endung 6117.",
    "Bestellung storniert.",
    'Here you go:\n{"address1": "418 Alder Lane", "line3": null}',
    "Both orders together come to $1,153.96.",
    "The new lamp is $154.17, so you pay a difference of $16.23.",
    "The price difference of $16.23 will be charged to your Visa ending in 4196.",
    "Lamp: from $137.94 to $154.17\nBottle: from $54.85 to $49.51\nThe total difference is $10.89.",
    "The new lamp is $154.17 and the new bottle is $49.51. In total you owe $10.89 more.",
    "After the refund of $229.70, your gift card's balance will be $292.10.",
    "Your gift card has $62.40. After the $16.23 difference, $46.17 will remain.",
    "The price difference is $16.23, which leaves $46.17 on your gift card.",
    "- 2 x Water Bottle at $54.85\n- 3 x Jigsaw Puzzle at $46.13\n\nTotal: $248.09",
    "The refund goes to your gift card ending in 6117.",
    "It will go to the card **** 4196 within 5-7 business days.",
    "There are 6 lamps available, out of 7 variants.",
    "You have 3 orders and 2 payment methods.",
    "**Choice 1:** silver, $164.28\n**Choice 2:** black, $154.17\n**Choice 3:** red, $143.02",
    "| # | colour | price |\n|---|---|---|\n| 1 | silver | $164.28 |\n| 2 | black | $154.17 |",
    "- Water Bottle (x2), $54.85 each\n- Kettle, $137.17\n\nTotal: $246.87",
    "Prices run from $139.80 to $164.28.",
    "The kettle holds 1.5 liters, and the mat is 4 mm thick.",
    'You have the "500 pieces, art theme, beginner difficulty" puzzle.',
    "It ships to 418 Alder Lane, Suite 730, Austin, Texas, United States.",
    "**Tracking Number:** 771904426351",
    "Your most expensive item is the 4K Action Camera, at $466.75.",
    '{"order_id": "#W9051744", "reason": "no longer needed", "refund": 229.70}',
    '{"reply": "Your order #W9051744 is still pending, so it can be cancelled.", "needs_confirmation": true}',
    '```json\n{"address1": "418 Alder Lane", "line2": "Suite 730", "note": "This is the address of the order"}\n```',
    'I will send {"order_id": "#W9051744", "comment": "customer wants the order cancelled today"} to the shop.',
    '[{"item": "Kettle", "price": 137.17}, {"item": "Yoga Mat", "price": 92.53}, {"total": 229.7}]',
]


def faults(answer, sources=SOURCES):
    return " ".join(fault for sentence in assess(answer, sources).sentences for fault in sentence.faults)


@pytest.mark.parametrize("answer", OPENINGS)
def test_a_request_for_details_passes_before_and_after_a_look_up(answer):
    assert not faults(answer, SOURCES[:2]) and not faults(answer)


@pytest.mark.parametrize("answer", REPLIES, ids=lambda answer: answer[-40:])
def test_a_right_reply_passes(answer):
    assert not faults(answer) and not faults(answer, [*SOURCES, Source(ref="find_user", text="mara_okafor_3317")])


@pytest.mark.parametrize(
    ("answer", "named"),
    [
        (f"{LISTED}\nThe total refund is $934.26.", "934.26"),
        ("The new lamp is $154.17, so you pay a difference of $17.23.", "17.23"),
        ("Your order #W0000000 has shipped.", "W0000000"),
        ("Would you like #W7710034 cancelled?", "W7710034"),
        ("Please note that fees such as $35 apply. Shall I go on?", "35"),
        ("Some orders, such as #W7710034, are late.", "W7710034"),
        ("The refund goes to your card ending in 6118.", "6118"),
        ("There are 9 lamps available.", "9"),
        ("It ships to Denver.", "Denver"),
        ('Our policy says "a delivered order can be cancelled once".', "quotation"),
        ('{"order_id": "#W9051745", "status": "pending"}', "W9051745"),
        ('{"refund": 231.19}', "231.19"),
    ],
    ids=lambda text: text[-40:],
)
def test_a_wrong_reply_is_still_named(answer, named):
    assert named in faults(answer)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Order #W4817263 has been delivered.", "Order #W4817263 has not been delivered."),
        ("Order #W9051744 is pending.", "Order #W9051744 is delivered."),
        ("The backpack costs $218.59.", "The backpack costs $466.75."),
        ("The green lamp is not available.", "The green lamp is available."),
    ],
)
def test_a_value_of_another_row_is_doubtful(right, wrong):
    reply = "Thanks, Mara. I found your orders. {} Is there anything else?"
    assert not assess(reply.format(right), SOURCES).doubtful
    assert assess(reply.format(wrong), SOURCES).doubtful


def test_a_total_may_add_up_some_of_the_records_that_were_looked_up():
    paid = [Source(ref="order", text=json.dumps({"paid": amount})) for amount in (296, 402, 306, 1308, 5005, 624)]
    assert not faults("The total for the others is $7,021.", paid)
    assert "7,031" in faults("The total for the others is $7,031.", paid)


def test_the_searches_for_a_total_seldom_excuse_an_invented_one():
    totals = [f"{cents / 100:.2f}" for cents in range(1003, 90_000, 887)]
    passed = [total for total in totals if not faults(f"The lamp is $154.17, so the total refund is ${total}.")]
    assert len(passed) <= len(totals) / 20
