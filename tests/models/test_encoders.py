"""Which encoder a team gets, and running one of its own. The BERT is tiny and random, and the hub a stand-in."""

import json
import math
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from test_classifier import ROWS, TOPICS, write
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.encoders import ENGLISH, MULTILINGUAL
from signoff.domain.errors import SignoffError, TeamError
from signoff.domain.home import home
from signoff.models import encoder
from signoff.routing import classifier
from signoff.routing.classifier import store
from signoff.team import loader
from signoff.testing import Script
from signoff.tools.base import Invocation

WORDS, WIDTH = ["[UNK]", "Paket", "Rechnung", "wo", "ist", "mein"], 8


def tiny(folder, pooling="mean_tokens", module="Normalize", seed=0, **config):
    draw = np.random.default_rng(seed)
    tables = {"word": len(WORDS), "position": 16, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, WIDTH) for name, rows in tables.items()}
    parts = {"embeddings.LayerNorm": (WIDTH,)}
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            parts[f"{layer}.attention.{name}"] = (WIDTH, WIDTH)
        parts |= {f"{layer}.intermediate.dense": (12, WIDTH), f"{layer}.output.dense": (WIDTH, 12)}
        parts |= {f"{layer}.attention.output.LayerNorm": (WIDTH,), f"{layer}.output.LayerNorm": (WIDTH,)}
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    weights = {name: draw.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 16}
    vocabulary = {"type": "WordLevel", "vocab": {word: at for at, word in enumerate(WORDS)}, "unk_token": "[UNK]"}
    for name, content in {
        "config.json": {"model_type": "bert", **sizes, **config},
        "modules.json": [{"type": f"sentence_transformers.models.{one}"} for one in ("Transformer", "Pooling", module)],
        "1_Pooling/config.json": {f"pooling_mode_{pooling}": True, "include_prompt": True},
        "tokenizer.json": {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": vocabulary},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def by_the_paper(weights, ids):
    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        plain = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return plain * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    word, place, kind = (weights[f"embeddings.{one}_embeddings.weight"] for one in ("word", "position", "token_type"))
    x = norm(word[ids] + place[: len(ids)] + kind[0], "embeddings")
    for at in ("encoder.layer.0", "encoder.layer.1"):
        heads = (np.hsplit(dense(x, f"{at}.attention.self.{one}"), 2) for one in ("query", "key", "value"))
        read = []
        for query, key, value in zip(*heads, strict=True):
            shares = np.exp((query @ key.T / 2).astype(float))
            read.append(shares / shares.sum(1, keepdims=True) @ value)
        x = norm(x + dense(np.hstack(read), f"{at}.attention.output.dense"), f"{at}.attention.output")
        wide = dense(x, f"{at}.intermediate.dense")
        x = norm(
            x + dense(wide * (1 + np.vectorize(math.erf)(wide / 2**0.5)) / 2, f"{at}.output.dense"), f"{at}.output"
        )
    return x


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves what is put under it, and has no network for the rest."""

    def download(repo, name, revision, local_dir):
        if not (tmp_path / "hub" / repo).exists():
            raise ConnectionError
        (local_dir / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tmp_path / "hub" / repo / name, local_dir / name)

    monkeypatch.setenv("SIGNOFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return tmp_path / "hub"


def desk(shop, **sections):
    (shop.folder / "a.md").write_text("wo ist mein Paket")
    (shop.folder / "b.csv").write_text("Rechnung,Betrag\n1,2\n")
    workers = {
        "post": {"does": "Paket", "examples": ["mein Paket"], "tools": [{"documents": "a.md"}]},
        "kasse": {"does": "Rechnung", "tools": [{"tables": "b.csv"}]},
    }
    return shop.team(workers=workers, **sections)


def search(loaded):
    return loaded.tools["post"]["search_documents"].call({"query": "Paket"}, Invocation()).sources[0].ref


def makers(loaded):
    """The encoders that the stored router and the stored indexes name."""
    assert (search(loaded), bool(classifier.load(loaded.team))) == ("a.md", True)
    indexes = set()
    for path in home().glob("documents/*.sqlite"):
        with closing(sqlite3.connect(path)) as db:
            indexes |= {name for (name,) in db.execute("SELECT name FROM encoder")}
    with np.load(store.learned_file(loaded.team.path).with_name("index.npz")) as saved:
        return str(saved["encoder"]), indexes


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token"])
def test_a_bert_gives_the_vectors_that_its_weights_define(tmp_path, pooling):
    states = by_the_paper(load_file(tiny(tmp_path, pooling) / "model.safetensors"), [3, 4, 5, 1, 0])
    wanted = states[0] if pooling == "cls_token" else states.mean(0)
    found, long, cut, empty = encoder.load(tmp_path).encode(["wo ist mein Paket heute", "wo " * 99, "wo " * 16, ""])
    assert np.allclose(found, wanted / np.linalg.norm(wanted), atol=1e-4)
    assert np.array_equal(long, cut)
    assert not empty.any()


def test_the_language_chooses_the_encoder_unless_the_team_names_one(shop):
    teams = [{}, {"language": "en-GB"}, {"language": "de"}, {"language": "de", "encoder": ENGLISH}]
    found = [loader.load(shop.team(**keys)).team.encoder_source for keys in teams]
    assert found == [ENGLISH, ENGLISH, MULTILINGUAL, ENGLISH]


def test_a_change_of_encoder_remakes_what_is_stored_and_it_says_by_which(shop, hub):
    tiny(hub / MULTILINGUAL)
    assert makers(loader.load(desk(shop, language="de"))) == (MULTILINGUAL, {MULTILINGUAL})
    own = encoder.name_of(folder := tiny(shop.folder / "models" / "own", seed=1))
    loaded = loader.load(desk(shop, language="de", encoder="models/own"))
    assert makers(loaded) == (own, {MULTILINGUAL, own})
    assert np.array_equal(classifier.load(loaded.team).index.vectors[:1], encoder.load(folder).encode(["mein Paket"]))
    assert encoder.name_of(tiny(folder, seed=2)) != own


def test_a_small_model_is_led_by_the_teams_encoder(shop, hub):
    tiny(hub / "acme/tiny")
    with Script(post="Unterwegs.") as script:
        models = {"cheap": {"model": "gpt-5-mini", "base_url": script.url, "small": True}}
        result = signoff.run("mein Paket", desk(shop, encoder="acme/tiny", models=models))
    assert result["answer"] == "Unterwegs.", result["reason"]


def test_without_the_download_a_german_team_searches_by_keyword(shop, hub, caplog):
    loaded = loader.load(desk(shop, language="de"))
    assert (search(loaded), classifier.load(loaded.team)) == ("a.md", None)
    assert [f"{MULTILINGUAL} could not be downloaded" in said for said in caplog.messages] == [True, True]


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        ({"model_type": "mpnet"}, "`model_type` is `mpnet`"),
        ({"hidden_act": "relu"}, "`hidden_act` is `relu`"),
        ({"pooling": "max_tokens"}, "pools by `max_tokens`"),
        ({"module": "Dense"}, "module `Dense`"),
        ({"hidden_size": None}, "settings cannot be read"),
    ],
)
def test_a_model_that_cannot_be_run_is_refused_with_the_reason(shop, hub, odd, said):
    with pytest.raises(TeamError, match=f"{said}.*name a sentence-transformers model"):
        loader.load(shop.team(encoder=str(tiny(hub / "acme/odd", **odd))))
    (hub / "acme/odd/model.safetensors").unlink()  # it is refused before its weights are asked for
    with pytest.raises(SignoffError, match=f"acme/odd cannot be run: .*{said}"):
        encoder.load("acme/odd")


def test_a_missing_folder_a_missing_file_and_damaged_weights_are_named(shop):
    with pytest.raises(TeamError, match="There is no folder"):
        loader.load(shop.team(encoder="./own"))
    (weights := tiny(shop.folder / "own") / "model.safetensors").write_text("version https://git-lfs")
    with pytest.raises(SignoffError, match="own cannot be loaded"):
        encoder.load(weights.parent)
    weights.unlink()
    with pytest.raises(TeamError, match=r"has no model\.safetensors"):
        loader.load(shop.team(encoder="./own"))


@pytest.mark.parametrize(("flags", "name"), [(["--language", "de"], MULTILINGUAL), (["--encoder", "a/b"], "a/b")])
def test_eval_measures_with_the_encoder_that_a_team_would_get(tmp_path, hub, flags, name):
    tiny(hub / name)
    rows = str(write(tmp_path / "a.csv", ROWS[:: len(TOPICS) * 6]))
    result = CliRunner().invoke(app, ["router", "eval", "--train", rows, "--test", rows, *flags])
    assert (result.exit_code, f"Downloading {name}" in result.stderr) == (0, True)
