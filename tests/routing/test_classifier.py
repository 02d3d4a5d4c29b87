"""Tier 1 of the router, on the real encoder."""

import itertools
import json
import math
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.errors import SignoffError
from signoff.models import encoder
from signoff.policies.routing.parts import clauses
from signoff.routing import classifier
from signoff.routing.classifier import calibration, store
from signoff.routing.classifier import team as teams
from signoff.routing.classifier.examples import Example, read_csv
from signoff.routing.classifier.reader import Classifier, Reading
from signoff.team import loader
from signoff.team.schema import Team
from signoff.testing import Script, plan

TOPICS = {
    "travel": (
        "Book a flight to {}|Find me a hotel in {}|Do I need a visa for {}?|Rent a car for my trip to {}",
        "Paris Tokyo Lima Oslo Cairo Delhi Rome Sydney Nairobi Toronto Lisbon Seoul",
    ),
    "kitchen": (
        "How do I cook {}?|Give me a recipe with {}|How long does {} keep in the fridge?|What spices go with {}?",
        "rice salmon tofu lamb spinach pasta chicken pumpkin cod cabbage beef barley",
    ),
}
ROWS = [
    Example(form.format(word), worker)
    for worker, (forms, words) in TOPICS.items()
    for form, word in itertools.product(forms.split("|"), words.split())
]


def write(path, rows):
    path.write_text("text,worker\n" + "".join(f"{text},{worker}\n" for text, worker in rows))
    return path


def team_of(folder, workers=("travel", "kitchen"), examples=(), **sections):
    described = {
        name: {"does": f"Helps with {name}", "examples": [text for text, worker in examples if worker == name]}
        for name in workers
    }
    team = Team.model_validate({"models": {"cheap": "gpt-5-mini"}, "workers": described} | sections)
    return team.at(folder / "team.yaml")


def in_a_new_process(team):
    teams._loaded.cache_clear()
    return classifier.load(team)


@pytest.fixture
def example():
    return classifier.load(loader.load(loader.EXAMPLE).team)


@pytest.mark.parametrize(
    ("request_", "worker"),
    [
        ("How many days do I have to return an item?", "handbook"),
        ("shipping and returns policy", "handbook"),
        ("I bought a lamp last week. Can I bring it back?", "handbook"),
        ("Which customer ordered the most?", "analyst"),
        ("Can you check and tell me the revenue in March and April?", "analyst"),
        ("refund 25 on order 1042 and 1043", "billing"),
        ("Order 1002 was damaged. Please refund 20.", "billing"),
    ],
)
def test_few_examples_lead_a_small_model_but_settle_nothing(example, request_, worker):
    assert example.read(request_) == Reading(worker, clear=True)


def test_a_request_for_two_workers_is_split_in_the_users_words(example):
    reading = example.read("Check order 1042 and tell me the leave policy")
    assert reading.parts == (("analyst", "Check order 1042"), ("handbook", "tell me the leave policy"))
    assert not reading.clear


@pytest.mark.parametrize(
    "request_", ["Look up order 1042 and refund it", "Check order 1042 and write a poem about cats"]
)
def test_parts_that_cannot_be_handed_out_alone_are_passed_up_whole(example, request_):
    reading = example.read(request_)
    assert (reading.parts, reading.clear, reading.out_of_scope) == ((), False, False)


def test_background_stays_with_the_clause_that_needs_it():
    assert clauses("Order 7 was late. Refund 5. Also, when do you open?") == [
        "Order 7 was late. Refund 5.",
        "when do you open?",
    ]


def test_a_request_like_nothing_that_the_team_does_is_out_of_scope(example):
    assert example.read("Who won the world cup?").out_of_scope
    assert not example.read("Is there parking?").out_of_scope


@pytest.mark.parametrize("request_", ["", "\ud800\0", "and " * 200_000, "a, " * 300, "退货政策"], ids=range(5))
def test_odd_text_is_read_and_not_settled(tmp_path, request_):
    assert not classifier.load(team_of(tmp_path, examples=ROWS)).read(request_).settled


def test_enough_examples_settle_only_single_requests_in_scope(tmp_path):
    team = team_of(tmp_path, examples=ROWS)
    read = classifier.load(team).read
    assert classifier.needs(team) is None
    assert read("Find me a hotel in Berlin") == Reading("travel", settled=True, clear=True)
    assert not read("Reset my password").settled
    assert not read("Find me a hotel in Berlin and give me a recipe with rice").settled
    assert not read("Find me a hotel in Berlin and recipes with rice").settled


def test_labels_that_cannot_be_told_apart_settle_nothing(tmp_path):
    draw = random.Random(0)
    team = team_of(tmp_path, examples=[Example(text, draw.choice(list(TOPICS))) for text, _ in ROWS])
    assert not classifier.load(team).read("Find me a hotel in Berlin").settled
    assert "confuses" in classifier.needs(team)


def test_needs_counts_distinct_examples_and_names_workers_with_none(tmp_path):
    copies = [Example(f"Book flight {number}", "travel") for number in range(100)]
    assert "at least 58 more examples" in classifier.needs(team_of(tmp_path, examples=copies))
    team = team_of(tmp_path, ("travel", "kitchen", "legal"), ROWS)
    assert "examples for legal" in classifier.needs(team)
    assert not classifier.load(team).read("Find me a hotel in Berlin").settled


@pytest.mark.parametrize(("wrong", "enough"), [(0, 59), (1, 93), (2, 124)])
def test_the_bound_takes_the_textbook_sample_sizes(wrong, enough):
    trials = [(-place, place >= wrong) for place in range(enough)]
    assert calibration.bounded(trials, 0.95) == 1 - enough
    assert calibration.bounded(trials[:-1], 0.95) == math.inf


def test_a_hosted_team_with_nothing_to_learn_from_loads_no_encoder(tmp_path, monkeypatch):
    monkeypatch.delattr(encoder, "load")
    assert classifier.load(team_of(tmp_path)) is None
    assert classifier.load(team_of(tmp_path, examples=ROWS, without=["classifier"])) is None


def test_a_failed_download_warns_once_and_fails_nothing(tmp_path, monkeypatch, caplog, capsys):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setenv("SIGNOFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    assert [classifier.load(team_of(tmp_path, examples=ROWS)) for _ in range(2)] == [None, None]
    [warning] = caplog.messages
    assert "could not be downloaded" in warning
    assert "24 MB" in capsys.readouterr().err


def test_the_encoder_gives_the_same_unit_vectors_alone_together_and_on_threads():
    texts, encode = [text for text, _ in ROWS[:8]], encoder.load().encode
    with ThreadPoolExecutor(4) as pool:
        alone = np.vstack(list(pool.map(lambda text: encode([text]), texts)))
    assert np.array_equal(alone, encode(texts))
    assert np.allclose(np.linalg.norm(alone, axis=1), 1)


def test_a_router_model_from_a_newer_release_is_refused_by_name_and_left_alone(tmp_path):
    team, newer = team_of(tmp_path, examples=ROWS), b'{"version": 2, "runs": {"of": "another shape"}}'
    store.write(path := store.learned_file(team.path), newer)
    with pytest.raises(SignoffError, match=r"from a newer Signoff \(version 2 .*upgrade Signoff"):
        classifier.train(team)
    assert (classifier.load(team), path.read_bytes()) == (None, newer)
    assert "newer Signoff" in classifier.needs(team)


def test_a_new_process_reads_the_cache_and_remakes_a_damaged_one(tmp_path, monkeypatch):
    team = team_of(tmp_path, examples=ROWS)
    first = classifier.load(team).read("How do I cook lentils?")
    with monkeypatch.context() as patched:
        patched.delattr(Classifier, "fit")
        assert in_a_new_process(team).read("How do I cook lentils?") == first
    cache = store.learned_file(team.path).with_name("index.npz")
    cache.write_bytes(cache.read_bytes()[:500])
    assert in_a_new_process(team).read("How do I cook lentils?") == first


def test_what_was_learned_survives_edits_to_the_team(tmp_path):
    legal = [Example("Review this contract", "legal")]
    classifier.train(team_of(tmp_path, ("travel", "kitchen", "legal")), [write(tmp_path / "a.csv", ROWS + legal)])
    edited = classifier.load(team_of(tmp_path, examples=[Example("Boil an egg", "kitchen")]))
    assert edited.read("Find me a hotel in Berlin").settled
    assert edited.workers == ("kitchen", "travel")
    classifier.train(team_of(tmp_path), reset=True)
    assert classifier.load(team_of(tmp_path)) is None


def test_training_takes_only_opening_requests_that_a_caller_or_a_full_model_routed(shop):
    with Script(router=plan(("writer", "Write")), writer="Here it is.") as script:
        path = shop.team(script.url, routes=[{"match": "haiku", "to": "writer"}])
        signoff.run("Write a poem", team=path, thread="t")
        signoff.run("Write it again but shorter", team=path, thread="t")
        signoff.run("Write a haiku", team=path)
        signoff.run("Write a toast", team=path, worker="writer")
        signoff.run("Total of order 1042?", team=path, worker="orders")  # unscripted, so it fails
        signoff.run("Write a limerick", team=shutil.copy(path, path.with_name("other.yaml")))
    team = loader.load(path).team
    assert classifier.train(team).runs == [("Write a poem", "writer"), ("Write a toast", "writer")]
    team.models["cheap"].small = True
    assert classifier.train(team).runs == [("Write a toast", "writer")]


@pytest.mark.parametrize(
    "content",
    [
        'text,worker\n"Café, please",kitchen\nHi,\n'.encode("utf-8-sig"),
        "Requests\r\n\r\n Worker ;id;TEXT\r\nKitchen;1;Café, please\r\n;;\r\n;2;Hi\r\n".encode("cp1252"),
        "text\tworker\rCafé, please\tkitchen\r\rHi\t".encode("utf-16"),
    ],
)
def test_a_csv_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    assert read_csv(tmp_path / "a.csv", ["kitchen"]) == [("Café, please", "kitchen"), ("Hi", "")]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Boil rice,kitchen\n", "no header"),
        ("text,worker\n", "no requests"),
        ("text,worker\nBoil rice,kitchen\nRice, please,kitchen\n", "line 3: it has more cells"),
        ('text,worker\n"Boil rice,kitchen\nFry rice,kitchen\n', "line 2: a quote"),
        ("text,worker\nBoil rice,chef\n", "line 2: the team has no worker 'chef'"),
    ],
)
def test_a_bad_csv_is_refused_with_its_line(tmp_path, content, said):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(SignoffError, match=said):
        read_csv(tmp_path / "a.csv", ["kitchen"])


@pytest.mark.parametrize("strangers", [[], [("Tell me a joke", ""), ("Fix my printer", "")]])
def test_eval_needs_only_two_files(tmp_path, strangers):
    unseen = [
        ("Find me a hotel in Berlin", "travel"),
        ("Find me a hotel in Vienna", "kitchen"),
        ("Is it safe?", "travel"),
        ("Reset my password", ""),
    ]
    files = ["--train", write(tmp_path / "a.csv", ROWS + strangers), "--test", write(tmp_path / "b.csv", unseen)]
    result = json.loads(CliRunner().invoke(app, ["router", "eval", *map(str, files), "--json"]).stdout)
    assert (result["coverage"], result["precision"], result["out_of_scope_passed_up"]) == (2 / 3, 0.5, 1)


def test_training_on_a_file_again_replaces_what_it_taught(shop, tmp_path):
    team = shop.team(workers={name: {"does": f"Helps with {name}"} for name in TOPICS})

    def train(rows):
        options = ["--team", str(team), "--csv", str(write(tmp_path / "a.csv", rows)), "--json"]
        result = json.loads(CliRunner().invoke(app, ["router", "train", *options]).stdout)
        return result["from_csv"], result["settles"]

    assert [train(ROWS), train(ROWS[:9])] == [(96, True), (9, False)]
    assert "at least 50 more examples" in CliRunner().invoke(app, ["check", "--team", str(team)]).stderr


def test_a_language_that_it_was_not_calibrated_on_is_passed_up(tmp_path):
    team, asked = team_of(tmp_path, examples=ROWS), ["Finde ein Hotel in Paris", "Finde mir ein Hotel in Tokyo"]
    for reader in (classifier.load(team), in_a_new_process(team)):
        assert [reader.read(one) for one in asked] == [Reading("travel")] * 2
        assert reader.read("Find me a hotel in Berlin").settled
    assert all(replace(reader, languages=("de",)).read(one).settled for one in asked)
    german = [Example(f"Ich suche ein Hotel in {city}", "travel") for city in TOPICS["travel"][1].split()]
    assert "de" not in classifier.load(team_of(tmp_path, examples=ROWS + german[:2])).languages
    assert classifier.load(team_of(tmp_path, examples=ROWS + german)).read("Ich suche ein Hotel in Bern").settled


def test_two_requests_in_one_are_passed_up_without_an_english_word_between_them(tmp_path):
    reader = classifier.load(team_of(tmp_path, examples=ROWS))
    lax = replace(reader, threshold=1.0, languages=("en",))
    both = "Give me a recipe with salmon und book a flight to Oslo"
    assert lax.read(both).settled
    abroad = replace(lax, languages=("en", "de"))
    assert not abroad.read(both).settled
    assert abroad.read("Book a flight to Oslo und find me a hotel in Oslo").settled
