"""Checks that a folder holds the public data that the figures were measured on: data.py FOLDER [DATA SET]..."""

import hashlib
import sys
from pathlib import Path

# Where each file goes: its repository on GitHub with a commit, its path there, and its SHA-256.
FILES = {
    "chinook/Chinook.sqlite": (
        "lerocha/chinook-database/7f67772503d71ba90f19283c38e93923addb43fa",
        "ChinookDatabase/DataSources/Chinook_Sqlite.sqlite",
        "7651ba378ac2fcd0dfc3c66fb101f7a7eed3ba39a612ec642b96e20702061f15",
    ),
    "clinc150/data_full.json": (
        "clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de",
        "data/data_full.json",
        "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
    ),
    "clinc150/domains.json": (
        "clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de",
        "data/domains.json",
        "b947b579d3b8e74b06f93b01083d8efaff2888b43a3e362533bd88a6e1211b3a",
    ),
    "gsm8k/gsm8k_responses.csv": (
        "lm-sys/RouteLLM/0b64fdafe049e596a3f5657c219329f24af24198",
        "routellm/evals/gsm8k/gsm8k_responses.csv",
        "1f38ed03db354a020f71e92022383dc3cf37bbf2694dea4daaeea7b6c43fe57b",
    ),
    "gsm8k/test.jsonl": (
        "openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c",
        "grade_school_math/data/test.jsonl",
        "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
    ),
    "ragtruth/ragtruth_data2txt.jsonl": (
        "vectara/FaithJudge/ca35eb45d0d32cffd5ddc2d6513c4e8342cb9f5d",
        "eval_data/ragtruth_data2txt.jsonl",
        "85a791ea9b9eb85294fb68c148dc35488fdbde8a47adaa7ddd53afa41f44d75b",
    ),
    "ragtruth/ragtruth_qa.jsonl": (
        "vectara/FaithJudge/ca35eb45d0d32cffd5ddc2d6513c4e8342cb9f5d",
        "eval_data/ragtruth_qa.jsonl",
        "72db1847b6f5102102d55ed8094c14abcfeeebeca37bbee8ed72d1e0041c6b62",
    ),
    "tau-airline/gpt-4o-airline.json": (
        "sierra-research/tau-bench/59a200c6d575d595120f1cb70fea53cef0632f6b",
        "historical_trajectories/gpt-4o-airline.json",
        "e9e6c0297660c537f83d4fd9c476ce7a9a86ecd2784874b7bfc13be598e37bfa",
    ),
    "tau-airline/policy.md": (
        "sierra-research/tau-bench/59a200c6d575d595120f1cb70fea53cef0632f6b",
        "tau_bench/envs/airline/wiki.md",
        "56c335801c16e26b54f600f9db99eb04d31db477e86eb160341d5c66b796c5c8",
    ),
    "xquad/xquad.ar.json": (
        "google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285",
        "xquad.ar.json",
        "c6564eeca1f4de8ea12d238a73b9f6102443b8e292f730c56f0d0cad6c84a668",
    ),
    "xquad/xquad.de.json": (
        "google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285",
        "xquad.de.json",
        "81773be7878e655db1d975af6b2a51612646b6556d3a8982159b567d27ba09ed",
    ),
    "xquad/xquad.zh.json": (
        "google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285",
        "xquad.zh.json",
        "ea41413abae6c425e1f309b482b63b0b201b4d42733e24bec9b990a38d463eb0",
    ),
    "xquad/xquad.en.json": (
        "google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285",
        "xquad.en.json",
        "e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29",
    ),
}


def problems(folder: Path, sets: list[str]) -> list[str]:
    found = []
    for name, (commit, path, digest) in FILES.items():
        if sets and name.partition("/")[0] not in sets:
            continue
        file, url = folder / name, f"https://raw.githubusercontent.com/{commit}/{path}"
        if not file.is_file():
            found.append(f"{file} is missing. Download it from {url}")
        elif hashlib.sha256(file.read_bytes()).hexdigest() != digest:
            found.append(f"{file} is not the file that was measured. Download it from {url}")
    return found


if __name__ == "__main__":
    folder, *sets = sys.argv[1:]
    if not folder:
        sys.exit("Add DATA=FOLDER, which names the public data. docs/benchmarks.md says which files go there.")
    sys.exit("\n".join(problems(Path(folder), sets)) or None)
